/*
 * Which precompiled headers there are, and when one pays.
 *
 * A compile that spent long on its headers is remembered. When another of that user's starts with
 * the same directives, and sees the same files, a PCH is made beside it. So a source that is
 * compiled once costs nothing more, and neither does a header that is edited between compiles.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/pch/pch.h"
#include "daemon/pch/preamble.h"

struct pch_settings {
    uint64_t max_bytes; /* 0: none is made */
    uint64_t threshold_us;
};

struct pch_cache {
    struct pch_settings settings;
    struct list pchs;           /* the least recently used first */
    struct list pch_candidates; /* the oldest first */
    struct timer *expiry;
    size_t being_made;
    uint64_t made, compiles;
};

/* A plain compile that a PCH would have made faster. */
struct pch_candidate {
    struct list node;
    unsigned references;
    uid_t user;
    struct key setting;
    struct buffer text, manifest;
    uint64_t header_us;
};

/* A PCH to use or a precedent to make one from, if its manifest holds. It has a reference to that.
 */
struct pch_option {
    struct pch *pch;
    struct pch_candidate *pch_candidate;
    size_t length; /* of the preamble that it covers */
};

enum { MOST_PCH_OPTIONS = 5 };

/* A compile, as far as the shelf needs to know it. */
struct pch_asker {
    uid_t user;
    const struct preamble *preamble;
    struct request *request;
    struct toolchain *toolchain;
};

void pch_cache_init(struct pch_cache *pch_cache, struct pch_settings settings);
void pch_cache_stop(struct pch_cache *pch_cache);

/* The most promising first. Returns how many. */
size_t pch_cache_offer(struct pch_cache *pch_cache, const struct pch_asker *asker,
                       struct pch_option options[MOST_PCH_OPTIONS]);
void pch_option_release(struct pch_option *option);

/* Whether a PCH for it will be ready sooner than it could read those headers itself. */
bool pch_cache_is_worth_waiting(const struct pch_cache *pch_cache, const struct pch_asker *asker);

/* Fills in the order's request, manifest and size. False if it does not start. */
bool pch_cache_make(struct pch_cache *pch_cache, const struct pch_asker *asker,
                    const struct pch_option *option, struct pch_order *order);
/* Call from the order's `ended`. */
void pch_cache_admit(struct pch_cache *pch_cache, struct pch *pch);

/* After each compile that gave a module or lost its worker. `pch` is NULL if it had none. */
void pch_cache_learn(struct pch_cache *pch_cache, const struct pch_asker *asker, struct pch *pch,
                     const struct entry *outcome, struct compile_report report);

/* Of those that are ready. */
size_t pch_cache_count(const struct pch_cache *pch_cache, uint64_t *bytes);

/* Drops those that are idle, or of a toolchain that is outdated. `owner` is the shelf. */
void pch_cache_expire(void *owner);
