#include "proto/channel.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "util/io.h"

enum {
    FRAME_MAGIC = 0x636b, /* "kc" */
    READ_STEP = 8 << 10,
    /* A buffer that a large frame has grown beyond this is freed when it becomes empty. */
    KEPT_CAPACITY = 256 << 10,
    MAX_WAITING_FDS = 4,
};

/* The magic and the version keep their places in every version. */
struct frame_header {
    uint16_t magic;
    uint16_t version;
    uint16_t type;
    uint16_t fd_count;
    uint32_t id;
    uint32_t size;
};
_Static_assert(sizeof(struct frame_header) == FRAME_HEADER_BYTES, "the header has no padding");

union fd_control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static void drop_front(struct buffer *buffer, size_t count) {
    if (count == 0)
        return;
    buffer->size -= count;
    memmove(buffer->data, buffer->data + count, buffer->size);
    if (buffer->size == 0 && buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
}

void channel_init(struct channel *channel, int socket, size_t payload_limit, bool accepts_fds) {
    *channel = (struct channel){
        .socket = socket, .payload_limit = payload_limit, .accepts_fds = accepts_fds};
}

void channel_close(struct channel *channel) {
    for (size_t at = 0; at < channel->in_fds.size; at += sizeof(int))
        fd_close((int *)(channel->in_fds.data + at));
    vector_for_each (queued, &channel->out_fds)
        fd_close(&queued->fd);
    fd_close(&channel->socket);
    buffer_free(&channel->in);
    buffer_free(&channel->in_fds);
    buffer_free(&channel->out);
    vector_free(&channel->out_fds);
    channel->in_taken = channel->out_sent = 0;
}

static size_t begin_frame(struct channel *channel) {
    size_t start = channel->out.size;
    buffer_append(&channel->out, span_of(&(struct frame_header){0}, FRAME_HEADER_BYTES));
    return start;
}

static int end_frame(struct channel *channel, size_t start, uint16_t type, uint32_t id, int fd) {
    if (channel->out.failed)
        return -ENOMEM;
    size_t size = channel->out.size - start - FRAME_HEADER_BYTES;
    if (size > UINT32_MAX)
        return -EMSGSIZE;
    struct frame_header header = {htole16(FRAME_MAGIC), htole16(PROTOCOL_VERSION),
                                  htole16(type),        htole16(fd >= 0),
                                  htole32(id),          htole32((uint32_t)size)};
    memcpy(channel->out.data + start, &header, sizeof header);
    if (fd < 0)
        return 0;
    struct queued_fd queued = {start, fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    if (queued.fd < 0)
        return -errno;
    if (vector_push(&channel->out_fds, queued))
        return 0;
    fd_close(&queued.fd);
    return -ENOMEM;
}

int channel_queue(struct channel *channel, uint16_t type, uint32_t id, const struct schema *schema,
                  const void *message, int fd) {
    size_t start = begin_frame(channel);
    wire_encode(&channel->out, schema, message);
    return end_frame(channel, start, type, id, fd);
}

int channel_queue_encoded(struct channel *channel, uint16_t type, uint32_t id,
                          struct span payload) {
    size_t start = begin_frame(channel);
    buffer_append(&channel->out, payload);
    return end_frame(channel, start, type, id, -1);
}

static ssize_t send_with_fd(int socket, struct span bytes, int fd) {
    union fd_control control = {0};
    struct iovec vector = {(void *)bytes.data, bytes.size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int channel_flush(struct channel *channel) {
    while (channel_unsent(channel) > 0) {
        /* A descriptor must go with its frame's first byte, so each such frame starts a send. */
        struct queued_fd *queued = channel->out_fds.items;
        size_t queued_count = channel->out_fds.count;
        size_t fds_sent = queued_count > 0 && queued[0].offset == channel->out_sent;
        size_t end = fds_sent < queued_count ? queued[fds_sent].offset : channel->out.size;
        struct span bytes = span_of(channel->out.data + channel->out_sent, end - channel->out_sent);
        ssize_t count = send_with_fd(channel->socket, bytes, fds_sent ? queued[0].fd : -1);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -errno;
        channel->out_sent += (size_t)count;
        if (fds_sent) {
            fd_close(&queued[0].fd);
            memmove(queued, queued + 1, --channel->out_fds.count * sizeof *queued);
        }
    }
    drop_front(&channel->out, channel->out_sent);
    channel->out_sent = 0;
    return 0;
}

static int keep_fds(struct channel *channel, struct msghdr *message) {
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        buffer_append(&channel->in_fds, span_of(CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0)));
    if (message->msg_flags & MSG_CTRUNC)
        return channel->accepts_fds ? -EMFILE : -EBADMSG;
    return channel->in_fds.size > MAX_WAITING_FDS * sizeof(int) ? -EBADMSG : 0;
}

static size_t limit_for(const struct channel *channel, const struct frame_header *header) {
    bool is_bulk = channel->bulk_limit > 0 && le16toh(header->type) == channel->bulk_type;
    return is_bulk ? channel->bulk_limit : channel->payload_limit;
}

/* Returns the payload size of the frame that is being read; 0 if it is unknown or too large. */
static size_t announced_size(const struct channel *channel) {
    struct frame_header header = {0};
    if (channel->in.size - channel->in_taken >= sizeof header)
        memcpy(&header, channel->in.data + channel->in_taken, sizeof header);
    return le32toh(header.size) <= limit_for(channel, &header) ? le32toh(header.size) : 0;
}

int channel_fill(struct channel *channel) {
    drop_front(&channel->in, channel->in_taken);
    channel->in_taken = 0;

    size_t announced = announced_size(channel);
    size_t missing = announced > channel->in.size ? announced - channel->in.size : 0;
    union fd_control control;
    struct iovec vector = {
        .iov_base = buffer_reserve(
            &channel->in, READ_STEP + (missing < KEPT_CAPACITY ? missing : KEPT_CAPACITY))};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    if (!vector.iov_base)
        return -ENOMEM;
    vector.iov_len = channel->in.capacity - channel->in.size - 1;
    if (channel->accepts_fds) {
        if (!buffer_reserve(&channel->in_fds, sizeof control))
            return -ENOMEM;
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    ssize_t count = recvmsg(channel->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -errno;
    if (count == 0)
        return -ECONNRESET;
    channel->in.size += (size_t)count;
    return keep_fds(channel, &message);
}

int channel_fill_spinning(struct channel *channel) {
    size_t waiting = channel->in.size - channel->in_taken;
    uint64_t end = spinner_begin(&channel->spinner);
    int result = 0;
    if (end == 0)
        return 0;
    while (result == 0 && monotonic_us() < end) {
        result = channel_fill(channel);
        if (result == 0 && channel->in.size > waiting)
            result = 1;
    }
    spinner_end(&channel->spinner, result != 0);
    return result;
}

int channel_next(struct channel *channel, struct frame *frame) {
    struct span waiting = span_skip(buffer_span(&channel->in), channel->in_taken);
    struct frame_header header;
    if (waiting.size == 0) {
        drop_front(&channel->in, channel->in_taken);
        channel->in_taken = 0;
    }
    if (waiting.size < sizeof header)
        return 0;
    memcpy(&header, waiting.data, sizeof header);
    size_t size = le32toh(header.size), fd_count = le16toh(header.fd_count);
    if (le16toh(header.magic) != FRAME_MAGIC)
        return -EBADMSG;
    if (le16toh(header.version) != PROTOCOL_VERSION)
        return -EPROTONOSUPPORT;
    if (size > limit_for(channel, &header))
        return -EMSGSIZE;
    if (size % sizeof(uint64_t) != 0 || fd_count > (channel->in_fds.size > 0))
        return -EBADMSG;
    if (waiting.size - sizeof header < size)
        return 0;

    *frame = (struct frame){le16toh(header.type), le32toh(header.id),
                            span_of(waiting.data + sizeof header, size), -1};
    channel->in_taken += sizeof header + size;
    if (fd_count > 0) {
        memcpy(&frame->fd, channel->in_fds.data, sizeof frame->fd);
        drop_front(&channel->in_fds, sizeof frame->fd);
    }
    return 1;
}

size_t channel_unsent_fds(const struct channel *channel) {
    return channel->out_fds.count;
}

void channel_trim(struct channel *channel) {
    if (channel->in.size == 0)
        buffer_free(&channel->in);
    if (channel->out.size == 0)
        buffer_free(&channel->out);
}

size_t channel_load(const struct channel *channel) {
    size_t waiting = channel->in.size - channel->in_taken, announced = announced_size(channel);
    return (announced > waiting ? announced : waiting) + channel->out.size;
}

static int wait_for(const struct channel *channel, short events) {
    struct pollfd watch = {.fd = channel->socket, .events = events};
    return poll(&watch, 1, -1) < 0 && errno != EINTR ? -errno : 0;
}

int channel_drain(struct channel *channel) {
    int result = channel_flush(channel);
    while (result == 0 && channel_unsent(channel) > 0) {
        result = wait_for(channel, POLLOUT);
        if (result == 0)
            result = channel_flush(channel);
    }
    return result;
}

int channel_send(struct channel *channel, uint16_t type, uint32_t id, const struct schema *schema,
                 const void *message) {
    int result = channel_queue(channel, type, id, schema, message, -1);
    return result < 0 ? result : channel_drain(channel);
}

int channel_receive(struct channel *channel, struct frame *frame) {
    int result;
    while ((result = channel_next(channel, frame)) == 0) {
        result = channel_fill_spinning(channel);
        if (result == 0)
            result = wait_for(channel, POLLIN);
        if (result == 0)
            result = channel_fill(channel);
        if (result < 0)
            break;
    }
    return result < 0 ? result : 0;
}
