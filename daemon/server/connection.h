/* One client's socket. It starts a call for each request, and ends them all when it closes. */
#pragma once

#include "daemon/cache/inspection.h"
#include "daemon/server/server.h"

struct connection {
    struct list node;
    struct server *server;
    struct link *link;
    uid_t user; /* as the kernel says */
    struct quota *quota;
    struct parcels *parcels;
    struct map calls_by_id;
    struct list calls;
    bool lends_for_pchs; /* as its PREFACE said */
    struct habits habits;
    struct inspector inspector;
    struct key kept_lists[SHARED_LISTS]; /* by the client */
    uint32_t bell_id;                    /* 0 unless it has a bell */
    struct list granted;                 /* in the list of repeats */
    struct seat *seat;                   /* once it has asked for an executor */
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
