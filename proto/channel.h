/* A channel sends and receives frames over a Unix stream socket. A frame is a header, a payload (a
 * message, see wire.h) and at most one descriptor. No call raises SIGPIPE, and only the last three
 * block. Functions that return int give -errno on failure, after which the channel can only be
 * closed. */
#pragma once

#include "proto/wire.h"
#include "util/spin.h"
#include "util/vector.h"

enum { PROTOCOL_VERSION = 1, FRAME_HEADER_BYTES = 16 };

struct frame {
    uint16_t type;
    uint32_t id;
    struct span payload; /* valid until the next channel_fill or channel_next */
    int fd;              /* -1, or a descriptor that the receiver must close */
};

struct queued_fd {
    size_t offset; /* of its frame in `out` */
    int fd;
};

struct channel {
    int socket;
    size_t payload_limit;
    uint16_t bulk_type; /* frames of this type may have up to `bulk_limit`, unless that is 0 */
    size_t bulk_limit;
    bool accepts_fds;
    struct spinner spinner;

    struct buffer in;
    size_t in_taken;
    struct buffer in_fds; /* descriptors, as the bytes that the kernel gave */

    struct buffer out;
    size_t out_sent;
    VECTOR(struct queued_fd) out_fds;
};

/* The channel owns `socket` from here on. */
void channel_init(struct channel *channel, int socket, size_t payload_limit, bool accepts_fds);
void channel_close(struct channel *channel);

/* Queues a frame, with a duplicate of `fd` unless that is -1. */
int channel_queue(struct channel *channel, uint16_t type, uint32_t id, const struct schema *schema,
                  const void *message, int fd);
/* Queues a frame whose message is already encoded. */
int channel_queue_encoded(struct channel *channel, uint16_t type, uint32_t id, struct span payload);

/* Sends as much of the queued frames as the socket takes without blocking. */
int channel_flush(struct channel *channel);

static inline size_t channel_unsent(const struct channel *channel) {
    return channel->out.size - channel->out_sent;
}

size_t channel_unsent_fds(const struct channel *channel);

/* Returns the bytes that the channel holds. A frame that has begun to arrive counts in full. */
size_t channel_load(const struct channel *channel);

/* Frees the buffers that are empty. Do not call it while a frame's payload is in use. */
void channel_trim(struct channel *channel);

/* Reads what the socket holds, which may be nothing. Gives -ECONNRESET once the peer has closed. */
int channel_fill(struct channel *channel);

/* Repeats channel_fill for as long as util/spin.h allows. Returns 1 if bytes came, else 0. */
int channel_fill_spinning(struct channel *channel);

/* Returns 1 with the next whole frame, or 0 if it has not arrived. A bad frame is refused from its
 * header alone, with -EPROTONOSUPPORT (another version), -EMSGSIZE or -EBADMSG. */
int channel_next(struct channel *channel, struct frame *frame);

/* These block until all is sent or a frame has come, for a process with nothing else to do. */
int channel_send(struct channel *channel, uint16_t type, uint32_t id, const struct schema *schema,
                 const void *message);
int channel_drain(struct channel *channel);
int channel_receive(struct channel *channel, struct frame *frame);
