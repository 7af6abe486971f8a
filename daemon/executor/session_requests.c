#include "daemon/executor/session_requests.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/instance.h"
#include "daemon/executor/queue_thread.h"
#include "daemon/executor/shutdown.h"
#include "daemon/executor/slabs.h"
#include "daemon/executor/watchdog.h"

struct session_request {
    struct session *session;
    const struct frame *frame;
    struct resource_message message, reply;
    int reply_fd; /* closed once it has been sent */
    struct problem problem;
};

static bool say_hello(struct session_request *request) {
    request->reply.size = slab_unit();
    request->reply_fd = fd_take(&request->session->mailbox_fd);
    return true;
}

static struct queue *queue_at(const struct session *session, size_t slot) {
    return session->queues[slot] ? CONTAINER_OF(session->queues[slot], struct queue, state) : NULL;
}

static void set_queue(struct session *session, size_t slot, struct queue_state *queue) {
    sessions_lock();
    session->queues[slot] = queue;
    sessions_unlock();
}

static void drop_queue(struct session *session, size_t slot) {
    struct queue *queue = queue_at(session, slot);
    if (!queue)
        return;
    queue_thread_join(queue);
    set_queue(session, slot, NULL);
    refund(session->client, CHARGE_PINNED, sizeof(struct queue_memory));
    queue_free(queue);
}

static bool close_queue(struct session_request *request) {
    drop_queue(request->session, request->message.slot);
    return true;
}

static bool open_queue(struct session_request *request) {
    struct session *session = request->session;
    close_queue(request);
    if (request->message.position % sizeof(uint64_t) != 0 || request->message.position > INT64_MAX)
        return REFUSE(&request->problem, FAILURE_INVALID, "a queue cannot start at that position");
    if (!charge(session->client, CHARGE_PINNED, sizeof(struct queue_memory),
                request->message.is_returning, &request->problem))
        return false;
    struct queue *queue = queue_take(&request->problem);
    if (queue && queue_thread_start(queue, session, request->message.position, &request->problem)) {
        set_queue(session, request->message.slot, &queue->state);
        request->reply_fd = fd_take(&queue->memory_fd);
        return true;
    }
    refund(session->client, CHARGE_PINNED, sizeof(struct queue_memory));
    queue_free(queue);
    return false;
}

static void add_range(struct session *session, struct ranges *ranges, struct range range) {
    pthread_mutex_lock(&session->lock);
    if (!ranges_add(ranges, range))
        out_of_memory();
    pthread_mutex_unlock(&session->lock);
}

static bool may_add_slab(struct session_request *request) {
    uint64_t size = request->message.size;
    if (size == 0 || size % slab_unit() != 0)
        return REFUSE(&request->problem, FAILURE_INVALID,
                      "a slab's size must be a multiple of %" PRIu64, slab_unit());
    return ranges_count(&request->session->slabs) < LIMIT_SLABS ||
           REFUSE(&request->problem, FAILURE_LIMIT,
                  "this client's GPU memory passes the limit of %d slabs; free some buffers",
                  LIMIT_SLABS);
}

static bool create_slab(struct session_request *request) {
    struct session *session = request->session;
    struct range slab = {.size = request->message.size};
    if (!may_add_slab(request) ||
        !charge(session->client, CHARGE_GPU, slab.size, false, &request->problem))
        return false;
    if (!slab_create(slab.size, &slab.start, &request->reply_fd, &request->problem)) {
        refund(session->client, CHARGE_GPU, slab.size);
        return false;
    }
    add_range(session, &session->slabs, slab);
    request->reply.address = session->latest_slab_address = slab.start;
    session->latest_slab_request = request->frame->id;
    return true;
}

static bool import_slab(struct session_request *request) {
    struct session *session = request->session;
    struct range slab = {request->message.address, request->message.size, NULL};
    if (!may_add_slab(request) ||
        !slab_import(request->frame->fd, slab.start, slab.size, &request->problem))
        return false;
    charge_anyway(session->client, CHARGE_GPU, slab.size);
    add_range(session, &session->slabs, slab);
    return true;
}

static struct range drop_slab(struct session *session, struct range *held) {
    struct range slab = *held;
    pthread_mutex_lock(&session->lock);
    ranges_remove(&session->slabs, held);
    pthread_mutex_unlock(&session->lock);
    slab_free(slab.start, slab.size);
    return slab;
}

static bool free_slab(struct session_request *request) {
    struct session *session = request->session;
    bool is_latest = request->message.request_id == session->latest_slab_request &&
                     request->message.address == 0;
    struct range *held = ranges_holding(
        &session->slabs, is_latest ? session->latest_slab_address : request->message.address, 1);
    if (!held)
        return REFUSE(&request->problem, FAILURE_INVALID, "this client has no slab at 0x%" PRIx64,
                      request->message.address);
    refund(session->client, CHARGE_GPU, drop_slab(session, held).size);
    return true;
}

static void set_host(struct session *session, size_t slot, struct pinned *host) {
    struct pinned *earlier = session->hosts[slot];
    pthread_mutex_lock(&session->lock);
    session->hosts[slot] = host;
    pthread_mutex_unlock(&session->lock);
    if (earlier)
        refund(session->client, CHARGE_PINNED, earlier->size);
    pinned_release(earlier);
}

static bool remove_host(struct session_request *request) {
    set_host(request->session, request->message.slot, NULL);
    return true;
}

static bool add_host(struct session_request *request) {
    struct session *session = request->session;
    if (!charge(session->client, CHARGE_PINNED, request->message.size,
                request->message.is_returning, &request->problem))
        return false;
    struct pinned *host = pinned_new(request->frame->fd, request->message.size, &request->problem);
    if (host)
        set_host(session, request->message.slot, host);
    else
        refund(session->client, CHARGE_PINNED, request->message.size);
    return host != NULL;
}

/* A shared instance has one copy on the GPU, but each of its sessions is charged for all of it. */
static void set_instance(struct session *session, size_t slot, struct instance *instance) {
    struct instance *earlier = session->instances[slot];
    pthread_mutex_lock(&session->lock);
    session->instances[slot] = instance;
    for (size_t i = earlier ? ranges_count(&session->variables) : 0; i-- > 0;) {
        if (ranges_at(&session->variables, i)->owner == earlier)
            ranges_remove(&session->variables, ranges_at(&session->variables, i));
    }
    pthread_mutex_unlock(&session->lock);
    session->own_instances += instance && !instance->is_shared;
    if (instance && instance->uses_heap)
        session->has_heap = true;
    if (!earlier)
        return;
    session->own_instances -= !earlier->is_shared;
    refund(session->client, CHARGE_GPU, earlier->bytes);
    instance_release(earlier);
}

static bool unload_module(struct session_request *request) {
    set_instance(request->session, request->message.slot, NULL);
    return true;
}

static bool load_module(struct session_request *request) {
    struct session *session = request->session;
    struct problem *problem = &request->problem;
    struct load_message load;
    if (wire_decode(request->frame->payload, &load_schema, &load) < 0 ||
        load.slot >= LIMIT_LOADED_MODULES)
        return REFUSE(problem, FAILURE_PROTOCOL, "the request to load a module is malformed");
    if (!charge(session->client, CHARGE_GPU, load_bytes(&load), false, problem))
        return false;
    struct instance *instance = instance_acquire(&load, problem);
    if (instance) {
        charge_anyway(session->client, CHARGE_GPU, instance->bytes);
        set_instance(session, load.slot, instance);
        request->reply.bounds = must_span(&instance->bounds);
    }
    refund(session->client, CHARGE_GPU, load_bytes(&load));
    return instance != NULL;
}

static bool find_global(struct session_request *request) {
    struct session *session = request->session;
    struct instance *instance = session->instances[request->message.slot];
    struct range variable = {.owner = instance};
    if (!instance || instance->is_shared)
        return REFUSE(
            &request->problem, FAILURE_INVALID,
            "the module is not loaded for this client alone, so its variables cannot be reached");
    int result = cuda.cuModuleGetGlobal_v2(&variable.start, &variable.size, instance->module,
                                           request->message.symbol.data);
    if (!check_driver_result(result, "find the variable", &request->problem))
        return false;
    if (variable.size > 0 && !ranges_holding(&session->variables, variable.start, 1))
        add_range(session, &session->variables, variable);
    request->reply.address = variable.start;
    request->reply.size = variable.size;
    return true;
}

static bool dispatch(struct session_request *request) {
    const struct frame *frame = request->frame;
    static const struct {
        enum launch_message_type type;
        unsigned slots; /* the request's slot must be below this */
        bool (*handle)(struct session_request *);
    } handlers[] = {
        {LAUNCH_HELLO, 1, say_hello},
        {LAUNCH_OPEN_QUEUE, LIMIT_QUEUES, open_queue},
        {LAUNCH_CLOSE_QUEUE, LIMIT_QUEUES, close_queue},
        {LAUNCH_CREATE_SLAB, 1, create_slab},
        {LAUNCH_IMPORT_SLAB, 1, import_slab},
        {LAUNCH_FREE_SLAB, 1, free_slab},
        {LAUNCH_ADD_HOST, LIMIT_HOST_BUFFERS, add_host},
        {LAUNCH_REMOVE_HOST, LIMIT_HOST_BUFFERS, remove_host},
        {LAUNCH_UNLOAD, LIMIT_LOADED_MODULES, unload_module},
        {LAUNCH_FIND_GLOBAL, LIMIT_LOADED_MODULES, find_global},
    };
    if (frame->type == LAUNCH_LOAD)
        return load_module(request);
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i].type != frame->type)
            continue;
        if (wire_decode(frame->payload, &resource_schema, &request->message) < 0 ||
            request->message.slot >= handlers[i].slots)
            return REFUSE(&request->problem, FAILURE_PROTOCOL,
                          "a request to the executor is malformed");
        return handlers[i].handle(request);
    }
    return REFUSE(&request->problem, FAILURE_PROTOCOL,
                  "this executor (%s) does not know request type %u; upgrade or restart kcached",
                  KCACHE_RELEASE, frame->type);
}

static void release_all(struct session *session) {
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        if (session->queues[slot])
            queue_thread_stop(queue_at(session, slot));
    }
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++)
        drop_queue(session, slot);
    /* Slabs stay charged, as the client may still hold their descriptors. The daemon refunds. */
    while (ranges_count(&session->slabs) > 0)
        drop_slab(session, ranges_at(&session->slabs, 0));
    for (size_t slot = 0; slot < LIMIT_HOST_BUFFERS; slot++)
        set_host(session, slot, NULL);
    for (size_t slot = 0; slot < LIMIT_LOADED_MODULES; slot++)
        set_instance(session, slot, NULL);
    ranges_free(&session->slabs);
    ranges_free(&session->variables);
}

static int send_problem(struct channel *channel, uint32_t id, const struct problem *problem) {
    return channel_send(
        channel, MESSAGE_ERROR, id, &error_schema,
        &(struct error_message){.code = problem->code, .message = span_text(problem->text)});
}

static int answer(struct session *session, const struct frame *frame) {
    struct session_request request = {.session = session, .frame = frame, .reply_fd = -1};
    if (!dispatch(&request))
        return send_problem(&session->channel, frame->id, &request.problem);
    int result = channel_queue(&session->channel, LAUNCH_DONE, frame->id, &resource_schema,
                               &request.reply, request.reply_fd);
    fd_close(&request.reply_fd);
    return result < 0 ? result : channel_drain(&session->channel);
}

static void session_free(struct session *session) {
    sessions_lock();
    list_remove(&session->node);
    sessions_unlock();
    if (session->mailbox)
        munmap(session->mailbox, sizeof *session->mailbox);
    fd_close(&session->mailbox_fd);
    channel_close(&session->channel);
    parent_report(EXECUTOR_CLIENT_LEFT, session->client);
    free(session);
}

static void serve(void *argument) {
    struct session *session = argument;
    struct frame frame;
    for (int result = 0; result == 0 && channel_receive(&session->channel, &frame) == 0;) {
        result = answer(session, &frame);
        fd_close(&frame.fd);
    }
    session->left_at_us = monotonic_us();
    watchdog_wake();
    release_all(session);
    session_free(session);
}

static bool open_mailbox(struct session *session, struct problem *problem) {
    session->mailbox_fd = shared_memory_create("kcache-mailbox", sizeof *session->mailbox);
    if (session->mailbox_fd >= 0)
        session->mailbox =
            shared_memory_map(session->mailbox_fd, sizeof *session->mailbox, NULL, 0);
    return session->mailbox ||
           REFUSE(problem, FAILURE_LIMIT, "the executor has no room for another client: %s",
                  strerror(errno));
}

void session_start(uint32_t client, int socket) {
    struct session *session = must_alloc(sizeof *session);
    struct problem problem;
    pthread_t thread;
    session->client = client;
    list_init(&session->node);
    pthread_mutex_init(&session->lock, NULL);
    channel_init(&session->channel, socket, LIMIT_REPLY_BYTES, true);
    charges_clear(client);
    if (open_mailbox(session, &problem)) {
        list_append(sessions_lock(), &session->node);
        sessions_unlock();
        if (driver_thread_start(&thread, serve, session, &problem)) {
            pthread_detach(thread);
            return;
        }
    }
    send_problem(&session->channel, 0, &problem);
    session_free(session);
}
