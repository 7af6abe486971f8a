/*
 * One compile for all who ask for the same thing at the same time, in this daemon or in another on
 * the same cache folder. flight.c follows a flight from the first rider to the commit.
 */
#pragma once

#include "daemon/base/timer.h"
#include "daemon/build/feed.h"
#include "daemon/build/pch_choice.h"
#include "daemon/build/turns.h"
#include "daemon/build/visit.h"
#include "daemon/cache/memory.h"
#include "daemon/store/store.h"

enum flight_state {
    FLIGHT_LOCKING,    /* another daemon has this request */
    FLIGHT_RECHECKING, /* locked; did the last holder leave an entry? */
    FLIGHT_VISITING,   /* has the remote one, or is another host compiling it? */
    FLIGHT_QUEUED,     /* for a compile slot */
    FLIGHT_CLAIMING,   /* it has one, and asks for the fleet's lease */
    FLIGHT_CHOOSING,   /* is there a precompiled header that holds? */
    FLIGHT_COMPILING,
    FLIGHT_COMMITTING, /* the lock is held until other daemons can find the entry */
};

struct flight {
    struct flights *flights;
    struct map_node by_key;
    struct list in_order;
    struct key key;
    enum flight_state state;
    uint64_t state_since_us;
    struct request *request;
    struct toolchain *toolchain;
    struct contender *starter;
    struct list riders;
    uint64_t riderless_since_us;

    struct store_call *store_call;
    struct visit visit;
    bool is_fetched;
    int slot;
    struct contender *slot_user;
    struct preamble preamble; /* empty if it can have no PCH */
    struct pch_choice choice;
    struct pch *pch;
    bool has_had_pch_made;
    struct compilation *compilation;
    struct feed feed;
    struct entry *outcome;
};

struct flights_options {
    struct store *store;
    struct remote *remote; /* or NULL */
    struct memory_cache *memory;
    struct contents *contents;
    struct pch_settings pch;
    struct lane *file_lane;
    const char *cache_dir;
    unsigned jobs;
    unsigned user_compiles;
    unsigned timeout_s;
    uint64_t memory_limit;
};

struct flights {
    struct flights_options options;
    struct locks locks;
    struct turns turns;
    struct pch_shelf shelf;
    struct list pch_slots; /* those that are held for making PCHs */
    struct lane result_lane;
    struct map by_key;
    struct list in_order; /* oldest first */
    struct timer *timer;
    bool is_slot_wanted;
    uint64_t compiles, links; /* that ran to an outcome, good or bad */
};

void flights_init(struct flights *flights, struct flights_options options);
/* Every rider must have left. */
void flights_stop(struct flights *flights);

/*
 * Riders share a flight if they have the same request and `variant`. Those whose headers are known
 * to differ pass different variants, and compile side by side. `landed` is called from the loop.
 * False if that would start more flights than one user may have.
 */
bool flight_join(struct flights *flights, struct rider *rider, struct request *request,
                 struct toolchain *toolchain, struct key variant);

size_t flights_started_by(const struct flights *flights, uid_t user);

/* Harmless for one that is not riding. */
void flight_leave(struct rider *rider);
