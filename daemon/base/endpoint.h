/*
 * An endpoint is a channel (proto/channel.h) that the event loop drives. Callbacks come only from
 * the loop, never from inside endpoint_send, and never after endpoint_free, which they may call.
 *
 * The loop runs in rounds. A round first reads every metered endpoint (a client's) that is ready,
 * and then gives each a turn, in which it delivers a bounded number of frames to its owner.
 */
#pragma once

#include "daemon/base/meter.h"
#include "proto/channel.h"

struct endpoint;

struct endpoint_events {
    void (*frame)(void *owner, const struct frame *frame);
    /* The last event. `error` is the channel's -errno, which is -ECONNRESET if the peer left. */
    void (*broken)(void *owner, int error);
};

/* The endpoint owns `socket`. The peer may send no descriptors. */
struct endpoint *endpoint_new(int socket, size_t payload_limit,
                              const struct endpoint_events *events, void *owner);
void endpoint_free(struct endpoint *endpoint);

/* Gives the frames of one type a payload limit of their own. */
void endpoint_allow_bulk(struct endpoint *endpoint, uint16_t type, size_t payload_limit);

/* Counts the endpoint's buffers in `meter` from here on. If they take the meter past its limit, the
 * endpoint breaks with -EDQUOT, but can still send a last frame. */
void endpoint_meter(struct endpoint *endpoint, struct meter *meter);
/* Counts memory that is held elsewhere for this peer in the same meter, until it is refunded. */
void endpoint_charge(struct endpoint *endpoint, size_t bytes);
void endpoint_refund(struct endpoint *endpoint, size_t bytes);
/* Makes the loop report the endpoint as broken with `error`. It can still send a last frame. */
void endpoint_disconnect(struct endpoint *endpoint, int error);

const struct channel *endpoint_channel(const struct endpoint *endpoint);

/* For the callback of the peer's last frame: gives away the buffer that holds its payload, which
 * spares a copy. Whatever the peer has sent after that frame is lost. */
struct buffer endpoint_take_input(struct endpoint *endpoint);

/* Runs the loop to its end. After sending a frame it spins, as an answer often follows at once. */
void endpoints_run_loop(void);

/* Whether any socket was read since the last call with `mark`, which starts as 0. If not, a check
 * for changes that followed that call is newer than every request, and is still valid. */
bool endpoints_were_read_since(uint64_t *mark);

/* Queues a frame and sends what it can. A failure shows later, as `broken`. */
void endpoint_send(struct endpoint *endpoint, uint16_t type, uint32_t id,
                   const struct schema *schema, const void *message, int fd);
void endpoint_send_encoded(struct endpoint *endpoint, uint16_t type, uint32_t id,
                           struct span payload);
