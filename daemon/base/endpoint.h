/*
 * A channel driven by the loop. Callbacks come only from the loop, never from inside endpoint_send,
 * and never after endpoint_free, which a callback may call.
 */
#pragma once

#include "daemon/base/meter.h"
#include "proto/channel.h"

struct endpoint;

struct endpoint_events {
    void (*frame)(void *owner, const struct frame *frame);
    /* The last event. `error` is -errno, as from the channel; -ECONNRESET if the peer left. */
    void (*broken)(void *owner, int error);
};

/* Owns `socket`. The peer may send no descriptors. */
struct endpoint *endpoint_new(int socket, size_t payload_limit,
                              const struct endpoint_events *events, void *owner);
void endpoint_free(struct endpoint *endpoint);

/* From here on its buffers count in `meter`. If they take that past its limit it breaks, with
 * -EDQUOT, but can still send a last frame. */
void endpoint_meter(struct endpoint *endpoint, struct meter *meter);
/* Counts what is held elsewhere for this peer in the same way, until it is refunded. */
void endpoint_charge(struct endpoint *endpoint, size_t bytes);
void endpoint_refund(struct endpoint *endpoint, size_t bytes);
/* Has the loop report the link as broken with `error`. It too can still send. */
void endpoint_condemn(struct endpoint *endpoint, int error);

const struct channel *endpoint_channel(const struct endpoint *endpoint);

/* Runs the loop to its end. After a frame is sent it polls for a moment, as another often follows.
 */
void endpoints_run_loop(void);

/* False if every frame so far had arrived when this was last asked with `mark`, which starts as 0.
 * What was checked just after that is then new enough for them all. */
bool endpoints_were_read_since(uint64_t *mark);

/* Queues a frame and sends what it can. A failure shows later, as `broken`. */
void endpoint_send(struct endpoint *endpoint, uint16_t type, uint32_t id,
                   const struct schema *schema, const void *message, int fd);
void endpoint_send_encoded(struct endpoint *endpoint, uint16_t type, uint32_t id,
                           struct span payload);
/* For one of many replies: it may wait until the frames that were read have been delivered. */
void endpoint_gather(struct endpoint *endpoint, uint16_t type, uint32_t id,
                     const struct schema *schema, const void *message);
