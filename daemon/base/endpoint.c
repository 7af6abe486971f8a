#include "daemon/base/endpoint.h"

#include <errno.h>
#include <sys/socket.h>
#include <uv.h>

#include "util/alloc.h"
#include "util/io.h"
#include "util/list.h"

/* A peer that has left this many bytes unread is not listened to until it catches up. */
enum { BACKLOG_LIMIT = 1 << 20 };

/* After this many frames, other endpoints get their turn. */
enum { FRAMES_PER_TURN = 32 };

/* A connection that holds this few bytes is never refused, so a user at the limit can still get
 * errors and the status. */
enum { SMALL_LOAD = 128 << 10 };

struct endpoint {
    uv_poll_t poll;
    struct channel channel;
    const struct endpoint_events *events;
    void *owner;
    int watched;
    int error;
    int pending_error; /* the error of endpoint_disconnect; the socket still works */
    struct meter *meter;
    size_t load, extra_load; /* the bytes of buffers, and of charges, in the meter */
    bool is_paused; /* frames that were read wait for their turn, or for the backlog to clear */
    struct list in_round;
    bool is_ended;
};

/* These are shared by all endpoints. */
static uint64_t frames_sent, frames_received, readings = 1;
static struct list this_round = {&this_round, &this_round}; /* read, and yet to deliver */

static void on_ready(uv_poll_t *poll, int status, int ready);

static bool is_backed_up(const struct endpoint *endpoint) {
    return endpoint->channel.out.size > BACKLOG_LIMIT || channel_unsent_fds(&endpoint->channel) > 0;
}

/* Sets the events to poll for, but only if they have changed, as that costs a system call. */
static void watch(struct endpoint *endpoint) {
    bool must_wake =
        channel_unsent(&endpoint->channel) > 0 || endpoint->error || endpoint->is_paused;
    int wanted = (is_backed_up(endpoint) ? 0 : UV_READABLE) | (must_wake ? UV_WRITABLE : 0) |
                 (endpoint->pending_error ? UV_DISCONNECT : 0);
    if (wanted != endpoint->watched && !endpoint->is_ended)
        uv_poll_start(&endpoint->poll, wanted, on_ready);
    endpoint->watched = wanted;
}

void endpoint_disconnect(struct endpoint *endpoint, int error) {
    if (endpoint->pending_error || endpoint->is_ended)
        return;
    endpoint->pending_error = error;
    shutdown(endpoint->channel.socket, SHUT_RD); /* makes the socket ready */
    watch(endpoint);
}

static void set_load(struct endpoint *endpoint, size_t *part, size_t bytes) {
    bool has_grown = bytes > *part;
    if (!endpoint->meter)
        return;
    endpoint->meter->used += bytes - *part;
    *part = bytes;
    if (has_grown && endpoint->load + endpoint->extra_load > SMALL_LOAD &&
        !meter_has_room(endpoint->meter, 0))
        endpoint_disconnect(endpoint, -EDQUOT);
}

static void weigh_buffers(struct endpoint *endpoint) {
    set_load(endpoint, &endpoint->load, channel_load(&endpoint->channel));
}

void endpoint_allow_bulk(struct endpoint *endpoint, uint16_t type, size_t payload_limit) {
    endpoint->channel.bulk_type = type;
    endpoint->channel.bulk_limit = payload_limit;
}

void endpoint_meter(struct endpoint *endpoint, struct meter *meter) {
    endpoint->meter = meter;
}

void endpoint_charge(struct endpoint *endpoint, size_t bytes) {
    set_load(endpoint, &endpoint->extra_load, endpoint->extra_load + bytes);
}

void endpoint_refund(struct endpoint *endpoint, size_t bytes) {
    set_load(endpoint, &endpoint->extra_load, endpoint->extra_load - bytes);
}

const struct channel *endpoint_channel(const struct endpoint *endpoint) {
    return &endpoint->channel;
}

struct buffer endpoint_take_input(struct endpoint *endpoint) {
    struct buffer input = buffer_take(&endpoint->channel.in);
    endpoint->channel.in_taken = 0;
    weigh_buffers(endpoint);
    return input;
}

static int deliver_frames(struct endpoint *endpoint) {
    struct frame frame;
    for (int count = 0; !endpoint->is_ended && !endpoint->error && !endpoint->pending_error;
         count++) {
        endpoint->is_paused = is_backed_up(endpoint) || count == FRAMES_PER_TURN;
        if (endpoint->is_paused)
            break;
        int result = channel_next(&endpoint->channel, &frame);
        weigh_buffers(endpoint);
        if (result <= 0)
            return result;
        frames_received++;
        endpoint->events->frame(endpoint->owner, &frame);
    }
    return endpoint->error;
}

static void conclude_turn(struct endpoint *endpoint, int result) {
    if (result == 0)
        result = deliver_frames(endpoint);
    if (endpoint->is_ended)
        return;
    if (endpoint->pending_error)
        result = endpoint->pending_error;
    if (result == 0) {
        channel_trim(&endpoint->channel); /* thousands of idle clients must cost little */
        weigh_buffers(endpoint);
        watch(endpoint);
        return;
    }
    endpoint->is_ended = true;
    uv_poll_stop(&endpoint->poll);
    endpoint->events->broken(endpoint->owner, result);
}

/* All clients are read before any is served, so that one check for changes covers them all. */
static void on_ready(uv_poll_t *poll, int status, int ready) {
    struct endpoint *endpoint = CONTAINER_OF(poll, struct endpoint, poll);
    int result = status < 0 ? -ECONNRESET : endpoint->error;
    if (result == 0 && (ready & UV_WRITABLE))
        result = channel_flush(&endpoint->channel);
    if (result == 0 && (ready & UV_READABLE) && !endpoint->is_paused && !endpoint->pending_error) {
        readings++;
        result = channel_fill(&endpoint->channel);
    }
    if (result != 0 || !endpoint->meter)
        conclude_turn(endpoint, result);
    else if (list_is_empty(&endpoint->in_round))
        list_append(&this_round, &endpoint->in_round);
}

bool endpoints_were_read_since(uint64_t *mark) {
    bool were_read = *mark != readings;
    *mark = readings;
    return were_read;
}

static void run_round(uv_run_mode mode) {
    uv_run(uv_default_loop(), mode);
    for (struct list *item; (item = list_pop(&this_round));)
        conclude_turn(CONTAINER_OF(item, struct endpoint, in_round), 0);
}

struct endpoint *endpoint_new(int socket, size_t payload_limit,
                              const struct endpoint_events *events, void *owner) {
    struct endpoint *endpoint = must_alloc(sizeof *endpoint);
    channel_init(&endpoint->channel, socket, payload_limit, false);
    endpoint->events = events;
    endpoint->owner = owner;
    list_init(&endpoint->in_round);
    if (uv_poll_init(uv_default_loop(), &endpoint->poll, socket) < 0)
        out_of_memory();
    watch(endpoint);
    return endpoint;
}

static void on_closed(uv_handle_t *handle) {
    struct endpoint *endpoint = CONTAINER_OF(handle, struct endpoint, poll);
    channel_close(&endpoint->channel);
    free(endpoint);
}

void endpoint_free(struct endpoint *endpoint) {
    if (!endpoint)
        return;
    endpoint->is_ended = true;
    set_load(endpoint, &endpoint->load, 0);
    endpoint->meter = NULL;
    list_remove(&endpoint->in_round);
    uv_close((uv_handle_t *)&endpoint->poll, on_closed);
}

static void poll_for_next_frame(struct spinner *spinner) {
    uint64_t end = spinner_begin(spinner), received = frames_received;
    if (end == 0)
        return;
    while (frames_received == received && monotonic_us() < end)
        run_round(UV_RUN_NOWAIT);
    spinner_end(spinner, frames_received != received);
}

void endpoints_run_loop(void) {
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

static void send_queued(struct endpoint *endpoint, int queue_result) {
    if (!endpoint->error)
        endpoint->error = queue_result < 0 ? queue_result : channel_flush(&endpoint->channel);
    if (endpoint->error) /* makes the socket ready, so that the loop reports it */
        shutdown(endpoint->channel.socket, SHUT_RDWR);
    frames_sent++;
    weigh_buffers(endpoint);
    watch(endpoint);
}

void endpoint_send(struct endpoint *endpoint, uint16_t type, uint32_t id,
                   const struct schema *schema, const void *message, int fd) {
    send_queued(endpoint, channel_queue(&endpoint->channel, type, id, schema, message, fd));
}

void endpoint_send_encoded(struct endpoint *endpoint, uint16_t type, uint32_t id,
                           struct span payload) {
    send_queued(endpoint, channel_queue_encoded(&endpoint->channel, type, id, payload));
}
