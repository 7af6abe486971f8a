/* One client's socket, and what the daemon knows of that client. dispatch.c reads from it. */
#pragma once

#include "daemon/server/server.h"
#include "daemon/verify/manifest_check.h"

struct connection {
    struct list node;
    struct server *server;
    struct endpoint *endpoint;
    uid_t user; /* as the kernel says */
    struct quota *quota;
    struct unread_fds *unread_fds;
    struct map calls_by_id;
    struct list calls;
    /* Its batch headers set these. The requests of an observer, such as kcache inspect, are
     * counted neither as hits nor as failures. */
    bool lends_for_pchs, is_observer;
    struct prefetch_paths prefetch_paths;
    struct check_context checks;
    struct repeat_client repeats;
    struct key kept_lists[SHARED_LISTS]; /* the hashes of the lists that the client has (reply.c) */
    struct gpu_client *gpu_client;       /* once it has asked for an executor */
};

/* Sends a frame with a copy of `fd`, unless that is -1. A client that takes none is hung up on. */
void connection_send(struct connection *connection, uint16_t type, uint32_t id,
                     const struct schema *schema, const void *message, int fd);

/* Root and the daemon's owner see every user's entries and compiles. */
bool connection_is_privileged(const struct connection *connection);
/* Whether it may act for that user. If not, `problem` says why. */
bool connection_may_name(const struct connection *connection, uid_t user, struct buffer *problem);

/* Count a compile request that began at `started_us`: one answered with an entry, or refused. */
void connection_count_reply(struct connection *connection, struct entry *entry, enum origin origin,
                            uint64_t started_us);
void connection_count_failure(struct connection *connection, uint64_t started_us);
/* Counts the hits that the client has served by itself, given a list of repeat_record. */
void connection_count_repeats(struct connection *connection, struct span records);
