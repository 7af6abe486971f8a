/*
 * A channel driven by the loop. Callbacks come only from the loop, never from inside link_send,
 * and never after link_free, which a callback may call.
 */
#pragma once

#include "proto/channel.h"

struct link;

struct link_events {
    void (*frame)(void *owner, const struct frame *frame);
    /* The last event. `error` is -errno, as from the channel; -ECONNRESET if the peer left. */
    void (*broken)(void *owner, int error);
};

/* Owns `socket`. The peer may send no descriptors. */
struct link *link_new(int socket, size_t payload_limit, const struct link_events *events,
                      void *owner);
void link_free(struct link *link);

/* Runs the loop to its end. After a frame is sent it polls for a moment, as another often follows.
 */
void links_run_loop(void);

/* Queues a frame and sends what it can. A failure shows later, as `broken`. */
void link_send(struct link *link, uint16_t type, uint32_t id, const struct schema *schema,
               const void *message, int fd);
void link_send_encoded(struct link *link, uint16_t type, uint32_t id, struct span payload);
