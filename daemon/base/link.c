#include "daemon/base/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <uv.h>

#include "daemon/base/alloc.h"
#include "proto/io.h"
#include "proto/list.h"

/* A peer with this much unread is not listened to until it catches up. */
enum { BACKLOG_LIMIT = 1 << 20 };

/* After this many, other links get their turn. */
enum { FRAMES_PER_TURN = 32 };

/* Gathering more for one write would only keep the peer idle. */
enum { GATHERED_BYTES = 32 << 10 };

/* So little is never refused: a user at the limit can still be told so, and ask for the status. */
enum { SMALL_LOAD = 128 << 10 };

struct link {
    uv_poll_t poll;
    struct channel channel;
    const struct link_events *events;
    void *owner;
    int watched;
    int error;
    int verdict; /* ends it like an error, though the socket works */
    struct meter *meter;
    size_t load, extra_load; /* as the meter has them */
    bool is_paused; /* frames that were read wait for their turn, or for the backlog to clear */
    struct list in_round;
    size_t gathered_bytes; /* since the last write */
    bool is_delivering;
    bool is_ended;
};

/* Of all links together. */
static uint64_t frames_sent, frames_received, readings = 1;
static struct list this_round = {&this_round, &this_round}; /* read, and yet to deliver */

static void on_ready(uv_poll_t *poll, int status, int ready);

static bool is_backed_up(const struct link *link) {
    return link->channel.out.size > BACKLOG_LIMIT || channel_unsent_fds(&link->channel) > 0;
}

/* Only a change is passed on: libuv pays a system call for each. */
static void watch(struct link *link) {
    bool must_wake = channel_unsent(&link->channel) > 0 || link->error || link->is_paused;
    int wanted = (is_backed_up(link) ? 0 : UV_READABLE) | (must_wake ? UV_WRITABLE : 0) |
                 (link->verdict ? UV_DISCONNECT : 0);
    if (wanted != link->watched && !link->is_ended)
        uv_poll_start(&link->poll, wanted, on_ready);
    link->watched = wanted;
}

void link_condemn(struct link *link, int error) {
    if (link->verdict || link->is_ended)
        return;
    link->verdict = error;
    shutdown(link->channel.socket, SHUT_RD); /* makes the socket ready */
    watch(link);
}

static void set_load(struct link *link, size_t *part, size_t bytes) {
    bool has_grown = bytes > *part;
    if (!link->meter)
        return;
    link->meter->used += bytes - *part;
    *part = bytes;
    if (has_grown && link->load + link->extra_load > SMALL_LOAD && !meter_has_room(link->meter, 0))
        link_condemn(link, -EDQUOT);
}

static void weigh_buffers(struct link *link) {
    set_load(link, &link->load, channel_load(&link->channel));
}

void link_meter(struct link *link, struct meter *meter) {
    link->meter = meter;
}

void link_charge(struct link *link, size_t bytes) {
    set_load(link, &link->extra_load, link->extra_load + bytes);
}

void link_refund(struct link *link, size_t bytes) {
    set_load(link, &link->extra_load, link->extra_load - bytes);
}

const struct channel *link_channel(const struct link *link) {
    return &link->channel;
}

static int deliver_frames(struct link *link) {
    struct frame frame;
    for (int count = 0; !link->is_ended && !link->error && !link->verdict; count++) {
        link->is_paused = is_backed_up(link) || count == FRAMES_PER_TURN;
        if (link->is_paused)
            break;
        int result = channel_next(&link->channel, &frame);
        weigh_buffers(link);
        if (result <= 0)
            return result;
        frames_received++;
        link->events->frame(link->owner, &frame);
    }
    return link->error;
}

static void conclude_turn(struct link *link, int result) {
    link->is_delivering = true;
    if (result == 0)
        result = deliver_frames(link);
    link->is_delivering = false;
    if (link->is_ended)
        return;
    if (link->gathered_bytes > 0 && result == 0)
        result = channel_flush(&link->channel);
    link->gathered_bytes = 0;
    if (link->verdict)
        result = link->verdict;
    if (result == 0) {
        channel_trim(&link->channel); /* thousands of idle clients must cost little */
        weigh_buffers(link);
        watch(link);
        return;
    }
    link->is_ended = true;
    uv_poll_stop(&link->poll);
    link->events->broken(link->owner, result);
}

/* Clients are all read before any is served, so that one look for changes does for them all. */
static void on_ready(uv_poll_t *poll, int status, int ready) {
    struct link *link = CONTAINER_OF(poll, struct link, poll);
    int result = status < 0 ? -ECONNRESET : link->error;
    if (result == 0 && (ready & UV_WRITABLE))
        result = channel_flush(&link->channel);
    if (result == 0 && (ready & UV_READABLE) && !link->is_paused && !link->verdict) {
        readings++;
        result = channel_fill(&link->channel);
    }
    if (result != 0 || !link->meter)
        conclude_turn(link, result);
    else if (list_is_empty(&link->in_round))
        list_append(&this_round, &link->in_round);
}

bool links_were_read_since(uint64_t *mark) {
    bool were_read = *mark != readings;
    *mark = readings;
    return were_read;
}

static void run_round(uv_run_mode mode) {
    uv_run(uv_default_loop(), mode);
    for (struct list *item; (item = list_pop(&this_round));)
        conclude_turn(CONTAINER_OF(item, struct link, in_round), 0);
}

struct link *link_new(int socket, size_t payload_limit, const struct link_events *events,
                      void *owner) {
    struct link *link = must_alloc(sizeof *link);
    channel_init(&link->channel, socket, payload_limit, false);
    link->events = events;
    link->owner = owner;
    list_init(&link->in_round);
    if (uv_poll_init(uv_default_loop(), &link->poll, socket) < 0)
        out_of_memory();
    watch(link);
    return link;
}

static void on_closed(uv_handle_t *handle) {
    struct link *link = CONTAINER_OF(handle, struct link, poll);
    channel_close(&link->channel);
    free(link);
}

void link_free(struct link *link) {
    if (!link)
        return;
    link->is_ended = true;
    set_load(link, &link->load, 0);
    link->meter = NULL;
    list_remove(&link->in_round);
    uv_close((uv_handle_t *)&link->poll, on_closed);
}

static void poll_for_next_frame(struct spinner *spinner) {
    uint64_t end = spinner_begin(spinner), received = frames_received;
    if (end == 0)
        return;
    while (frames_received == received && monotonic_us() < end)
        run_round(UV_RUN_NOWAIT);
    spinner_end(spinner, frames_received != received);
}

void links_run_loop(void) {
    struct spinner spinner = {0};
    for (uint64_t answered = 0; uv_loop_alive(uv_default_loop());) {
        bool has_sent = frames_sent != answered;
        answered = frames_sent;
        if (has_sent)
            poll_for_next_frame(&spinner);
        else
            run_round(UV_RUN_ONCE);
    }
}

static void send_queued(struct link *link, int queue_result) {
    if (!link->error)
        link->error = queue_result < 0 ? queue_result : channel_flush(&link->channel);
    if (link->error) /* makes the socket ready, so that the loop reports it */
        shutdown(link->channel.socket, SHUT_RDWR);
    link->gathered_bytes = 0;
    frames_sent++;
    weigh_buffers(link);
    watch(link);
}

void link_send(struct link *link, uint16_t type, uint32_t id, const struct schema *schema,
               const void *message, int fd) {
    send_queued(link, channel_queue(&link->channel, type, id, schema, message, fd));
}

void link_gather(struct link *link, uint16_t type, uint32_t id, const struct schema *schema,
                 const void *message) {
    size_t before = link->channel.out.size;
    int result = channel_queue(&link->channel, type, id, schema, message, -1);
    link->gathered_bytes += link->channel.out.size - before;
    if (result == 0 && link->is_delivering && link->gathered_bytes < GATHERED_BYTES)
        frames_sent++;
    else
        send_queued(link, result);
}

void link_send_encoded(struct link *link, uint16_t type, uint32_t id, struct span payload) {
    send_queued(link, channel_queue_encoded(&link->channel, type, id, payload));
}
