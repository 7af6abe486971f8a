/*
 * The Redis commands behind each query and upload. These calls block, so remote.c makes them on its
 * threads. A request has two keys on the server, which docs/remote.md describes: a list of its
 * entries, and its fleet lock, whose value is a random token that the lock's holder chose.
 */
#pragma once

#include "daemon/remote/parts.h"
#include "daemon/request/request.h"

struct fleet_lock_token {
    char text[33];
};

enum remote_query_kind {
    QUERY_FETCH, /* asks for the request's entries, and for the holder of its lock */
    QUERY_CLAIM, /* tries to take the lock, and then fetches */
    QUERY_POLL,  /* asks only for the lock's holder */
    QUERY_RENEW, /* only remote.c sends this kind and those below */
    QUERY_RELEASE,
    QUERY_PROBE,
};

/* The callback may take `entries` and `lock`. Whatever it leaves is released. */
struct remote_answer {
    bool has_failed;
    struct entries entries; /* unchecked; one whose outputs are in parts is a stub */
    uint64_t rejected;      /* counts the values that were damaged or forged */
    struct digest name;     /* pass it to the next query about this request, to save hashing */
    enum {
        FLEET_LOCK_FREE,
        FLEET_LOCK_OURS,
        FLEET_LOCK_THEIRS,
        FLEET_LOCK_BYPASSED, /* waiting would bring no entry, so compile without the lock */
    } lock_state;
    struct fleet_lock *lock;        /* set if the lock is ours */
    struct fleet_lock_token holder; /* changes whenever the lock changes hands */
};

typedef void (*remote_query_done)(void *owner, struct remote_answer *answer);

struct remote_query {
    struct list node;
    enum remote_query_kind kind;
    struct request *request; /* NULL for a renewal, a release or a probe */
    bool has_name, leaves_bypass_mark, is_in_round;
    struct fleet_lock_token token;
    remote_query_done done; /* NULL if nobody waits for the answer */
    void *owner;

    size_t write_reply, holder_reply, entries_reply; /* indexes for redis_reply */
    struct remote_answer answer;
    struct buffer write_problem; /* why the server refused to write the lock */
    uint64_t fetched_bytes;
};

#define QUERY_OF(item) CONTAINER_OF(item, struct remote_query, node)

/* Answers a list of queries in one round trip, or returns false with `redis->problem` set.
 * `*is_computing` is true while the time goes to hashing or decrypting, and not to the server. */
bool commands_run_queries(struct redis *redis, struct list *queries, atomic_bool *is_computing);

/* `redis->problem` explains an upload that was refused or unanswered. */
enum transfer_outcome commands_upload(struct redis *redis, const struct entry *entry,
                                      size_t toolkit_dir_count, bool replaces_all,
                                      size_t *sent_bytes);
