/* One client's socket. It starts a call for each request, and ends them all when it closes. */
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
    bool lends_for_pchs; /* as its PREFACE said */
    struct prefetch_paths prefetch_paths;
    struct check_context check_context;
    struct key kept_lists[SHARED_LISTS]; /* by the client */
    uint32_t invalidation_id;            /* 0 unless it has a bell */
    struct list granted;                 /* in the list of repeats */
    struct gpu_client *gpu_client;       /* once it has asked for an executor */
};

/* Owns `socket`. */
void connection_open(struct server *server, int socket);
void connection_free(struct connection *connection);

/* Sends a frame with a copy of `fd`, unless that is -1. A client that takes none is hung up on. */
void connection_send(struct connection *connection, uint16_t type, uint32_t id,
                     const struct schema *schema, const void *message, int fd);

/* Root and the daemon's owner see every user's entries and compiles. */
bool connection_is_privileged(const struct connection *connection);
/* Whether it may act for that user. If not, `problem` says why. */
bool connection_may_name(const struct connection *connection, uid_t user, struct buffer *problem);
