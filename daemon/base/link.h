/*
 * A channel driven by the loop. Callbacks come only from the loop, never from inside link_send,
 * and never after link_free, which a callback may call.
 */
#pragma once

#include "daemon/base/meter.h"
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

/* From here on its buffers count in `meter`. If they take that past its limit it breaks, with
 * -EDQUOT, but can still send a last frame. */
void link_meter(struct link *link, struct meter *meter);
/* Counts what is held elsewhere for this peer in the same way, until it is refunded. */
void link_charge(struct link *link, size_t bytes);
void link_refund(struct link *link, size_t bytes);
/* Has the loop report the link as broken with `error`. It too can still send. */
void link_condemn(struct link *link, int error);

const struct channel *link_channel(const struct link *link);

/* Runs the loop to its end. After a frame is sent it polls for a moment, as another often follows.
 */
void links_run_loop(void);

/* False if every frame so far had arrived when this was last asked with `mark`, which starts as 0.
 * What was checked just after that is then new enough for them all. */
bool links_were_read_since(uint64_t *mark);

/* Queues a frame and sends what it can. A failure shows later, as `broken`. */
void link_send(struct link *link, uint16_t type, uint32_t id, const struct schema *schema,
               const void *message, int fd);
void link_send_encoded(struct link *link, uint16_t type, uint32_t id, struct span payload);
/* For one of many replies: it may wait until the frames that were read have been delivered. */
void link_gather(struct link *link, uint16_t type, uint32_t id, const struct schema *schema,
                 const void *message);
