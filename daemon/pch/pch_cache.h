/*
 * Precompiled headers (PCHs): when to make one, which to use, and which to drop.
 *
 * A PCH stands for the directives that a source starts with, its preamble (preamble.h). A compile
 * that spent long on its headers is remembered as a candidate. When the same user compiles another
 * source that starts with the same directives and sees the same files, a PCH is made beside that
 * compile. So a source that is compiled once costs nothing more, and neither does a header that is
 * edited between compiles.
 *
 * NVRTC never checks a PCH. So a PCH has a manifest like an entry's, which must hold for the client
 * before each use, and with which that compile's own manifest then starts.
 *
 * A PCH lives in a sealed memfd, and serves only the user whose headers are in it. It works only in
 * workers that have NVRTC's heap at the address where its maker had it: forks of the same fork
 * server, or any workers that clients lend for the same NVRTC.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/pch/preamble.h"
#include "daemon/toolchain/compilation.h"
#include "daemon/verify/candidate_search.h"

struct pch_settings {
    uint64_t max_bytes;    /* with 0, no PCH is made */
    uint64_t threshold_us; /* headers that are read faster than this are not worth a PCH */
};

struct pch_cache {
    struct pch_settings settings;
    struct file_cache *files;
    struct list pchs;       /* the least recently used first */
    struct list candidates; /* the oldest first */
    struct timer *expiry;
    size_t being_made;
    uint64_t made, compiles;
};

/* Describes a compile that could use a PCH. The pointers are borrowed. */
struct pch_query {
    uid_t user;
    const struct preamble *preamble;
    struct request *request;
    struct toolchain *toolchain;
};

/* Either a PCH to use or a candidate to make a PCH from. The other pointer is NULL. */
struct pch_choice {
    struct pch *pch;
    struct pch_candidate *candidate;
    size_t length; /* of the part of the preamble that it covers */
};

enum { MOST_PCH_CHOICES = 5 };

/* Finds the longest choice whose manifest holds for a client. A zeroed search is idle. */
struct pch_search {
    struct candidate_search search;
    struct pch_cache *cache;
    struct pch_query query;
    struct file_view *view;
    /* `choice` is NULL if none holds. Otherwise it lasts until pch_search_end. */
    void (*on_chosen)(struct pch_search *search, const struct pch_choice *choice);
    struct pch_choice choices[MOST_PCH_CHOICES]; /* each holds a reference */
    size_t count, tried;
};

void pch_cache_init(struct pch_cache *cache, struct pch_settings settings,
                    struct file_cache *files);
void pch_cache_stop(struct pch_cache *cache);
/* Drops the PCHs that are idle, or whose toolchain is outdated. `owner` is the cache. */
void pch_cache_expire(void *owner);
/* Returns how many PCHs are ready. `bytes` gets the size of all PCHs, ready or not. */
size_t pch_cache_count(const struct pch_cache *cache, uint64_t *bytes);

/* Call after each compile that has a preamble. `pch` is the PCH that it was given, or NULL. */
void pch_cache_learn(struct pch_cache *cache, const struct pch_query *query, struct pch *pch,
                     const struct entry *outcome, struct compile_report report);

/* Whether a PCH for this compile will be ready sooner than the compile could read its headers. */
bool pch_cache_is_worth_waiting(const struct pch_cache *cache, const struct pch_query *query);

/* `on_chosen` may be called before this returns. */
void pch_search_start(struct pch_search *search, struct pch_cache *cache, struct pch_query query,
                      struct file_view *view,
                      void (*on_chosen)(struct pch_search *, const struct pch_choice *));
/* If the search has not chosen yet, reset or free its view before the loop goes on. */
void pch_search_end(struct pch_search *search);

/*
 * Starts to make a PCH from the chosen candidate, or returns false. `on_ended` is called once when
 * that job is over: from the loop, or from pch_cache_stop. `socket` is as for compilation_start.
 */
bool pch_search_make(struct pch_search *search, const struct pch_choice *choice,
                     struct compilation_options options, void (*on_ended)(void *owner), void *owner,
                     int *socket);

struct pch *pch_ref(struct pch *pch);
/* Takes NULL. */
void pch_unref(struct pch *pch);
/* `view` must just have checked the PCH's manifest, as the view of the search that chose it has. */
struct pch_input pch_input_for(const struct pch *pch, struct file_view *view);
