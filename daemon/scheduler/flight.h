/* One shared compile, from its first rider to the commit. flights.c drives it. */
#pragma once

#include "daemon/pch/pch_choice.h"
#include "daemon/scheduler/fair_share.h"
#include "daemon/scheduler/header_feed.h"
#include "daemon/scheduler/remote_lookup.h"

enum flight_state {
    FLIGHT_LOCKING,       /* another daemon has this request */
    FLIGHT_RECHECKING,    /* locked; did the last holder leave an entry? */
    FLIGHT_ASKING_REMOTE, /* has the remote one, or is another host compiling it? */
    FLIGHT_QUEUED,        /* for a compile slot */
    FLIGHT_CLAIMING,      /* it has one, and asks for the fleet's lease */
    FLIGHT_CHOOSING,      /* is there a precompiled header that holds? */
    FLIGHT_COMPILING,
    FLIGHT_COMMITTING, /* the lock is held until other daemons can find the entry */
};

struct flight {
    struct scheduler *scheduler;
    struct map_node by_key;
    struct list in_order;
    struct key key;
    enum flight_state state;
    uint64_t state_since_us;
    struct request *request;
    struct toolchain *toolchain;
    struct user_share *starter;
    struct list waiters;
    uint64_t abandoned_since_us;

    struct store_call *store_call;
    struct remote_lookup remote_lookup;
    bool is_fetched;
    int slot;
    struct user_share *slot_user;
    struct preamble preamble; /* empty if it can have no PCH */
    struct pch_choice choice;
    struct pch *pch;
    bool has_had_pch_made;
    struct compilation *compilation;
    struct header_feed feed;
    struct entry *outcome;
};

/* It has no rider yet, and `starter` is charged with it. */
struct flight *flight_new(struct scheduler *scheduler, struct key key, struct request *request,
                          struct toolchain *toolchain, struct user_share *starter);

void flight_add_waiter(struct flight *flight, struct waiter *waiter, struct user_share *user_share);
/* May end the flight. */
void flight_drop_waiter(struct flight *flight, struct waiter *waiter);

/* Ends the flight. Without an outcome, its riders look in the cache again. */
void flight_finish(struct flight *flight);

/* In FLIGHT_LOCKING. */
void flight_try_locking(struct flight *flight);

/* In FLIGHT_QUEUED. */
bool flight_waits_for_pch(struct flight *flight);
/* Once it has been given `slot` and `slot_user`. */
void flight_use_slot(struct flight *flight);

/* In its state, for another daemon. One that is stopped keeps its locks. */
bool flight_has_waited_too_long(const struct flight *flight);
