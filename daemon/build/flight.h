/* One shared compile, from its first rider to the commit. flights.c drives it. */
#pragma once

#include "daemon/build/feed.h"
#include "daemon/build/pch_choice.h"
#include "daemon/build/turns.h"
#include "daemon/build/visit.h"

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

/* It has no rider yet, and `starter` is charged with it. */
struct flight *flight_new(struct flights *flights, struct key key, struct request *request,
                          struct toolchain *toolchain, struct contender *starter);

void flight_add_rider(struct flight *flight, struct rider *rider, struct contender *contender);
/* May end the flight. */
void flight_drop_rider(struct flight *flight, struct rider *rider);

/* Ends the flight. Without an outcome, its riders look in the cache again. */
void flight_land(struct flight *flight);

/* In FLIGHT_LOCKING. */
void flight_try_locking(struct flight *flight);

/* In FLIGHT_QUEUED. */
bool flight_waits_for_pch(struct flight *flight);
/* Once it has been given `slot` and `slot_user`. */
void flight_use_slot(struct flight *flight);

/* In its state, for another daemon. One that is stopped keeps its locks. */
bool flight_has_waited_too_long(const struct flight *flight);
