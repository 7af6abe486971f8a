/*
 * A client is a pool of connections to one daemon. A call takes one for itself, so threads never
 * wait for each other, and the pool has no lock that a fork could leave held.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "client/lib/module.h"

enum { POOL_SIZE = 16 };

struct connection {
    struct channel channel;
    uint32_t next_id;
    pid_t pid;
    ino_t inode;
    struct shared_lists_owner shared_lists_owner;

    /* These are shortcuts.c's. */
    bool has_sent_batch_header;
    int invalidation_fd;   /* or -1 */
    uint64_t epoch;        /* 0 unless the daemon would tell of its end */
    struct buffer workdir; /* as frozen paths were judged from */
};

struct kcache_client {
    char *socket_path; /* NULL: this user's own daemon */
    bool may_start;
    /* It lives in a program that does not know of it, and has another way to compile. So it waits
     * for no restart, gives up on a daemon that hangs, and checks that its sockets are still its
     * own. */
    bool is_guest;
    bool is_observer; /* its requests only examine the cache, and count in no statistic */
    uint32_t timeout_ms;
    _Atomic uint64_t is_silent_until;  /* silence.c's */
    struct frozen *frozen;             /* may be NULL */
    struct module_cache *module_cache; /* likewise */
    _Atomic(struct connection *) idle[POOL_SIZE];
};

/* Whether a daemon that is not there gets some seconds to return. */
enum patience { PATIENCE_NONE, PATIENCE_IF_JUST_STOPPED, PATIENCE_ALWAYS };

/* NULL without memory. */
kcache_client *client_new(const char *socket_path, bool may_start, uint32_t timeout_ms);

/* kcache_connect, with options that have been checked. */
kcache_error *client_connect(const kcache_connect_options *options, enum patience patience,
                             kcache_client **out);

/* An idle connection of this process, or NULL. */
struct connection *client_take(kcache_client *client);
void client_put_back(kcache_client *client, struct connection *connection);

/* A new connection. */
kcache_error *client_dial(kcache_client *client, enum patience patience, uint64_t deadline,
                          struct connection **connection);
/* Owns `socket`. NULL without memory or descriptors. */
struct connection *connection_new(int socket);
/* False in a forked child, and if the program has closed its descriptor. */
bool connection_is_intact(const struct connection *connection);
void connection_free(struct connection *connection);
