/* The requests of proto/launch.h. Only the tenant's own thread changes what it holds. */
#include <inttypes.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/driver.h"
#include "daemon/executor/instances.h"
#include "daemon/executor/queue.h"
#include "daemon/executor/slabs.h"

struct request {
    struct session *session;
    uint32_t id;
    struct resource_message message;
    int fd;
    struct reply *reply;
    struct problem *problem;
};

static bool say_hello(const struct request *request) {
    request->reply->message.size = slab_unit();
    request->reply->fd = fd_take(&request->session->mailbox_fd);
    return true;
}

static void set_queue(struct session *session, size_t slot, struct queue *queue) {
    registry_lock();
    session->queues[slot] = queue;
    registry_unlock();
}

static void drop_queue(struct session *session, size_t slot) {
    struct queue *queue = session->queues[slot];
    if (!queue)
        return;
    queue_join(queue);
    set_queue(session, slot, NULL);
    refund(session->seat, CHARGE_PINNED, sizeof(struct queue_memory));
    queue_free(queue);
}

static bool close_queue(const struct request *request) {
    drop_queue(request->session, request->message.slot);
    return true;
}

static bool open_queue(const struct request *request) {
    struct session *session = request->session;
    close_queue(request);
    if (request->message.position % sizeof(uint64_t) != 0 || request->message.position > INT64_MAX)
        return REFUSE(request->problem, FAILURE_INVALID, "a queue cannot start at that position");
    if (!charge(session->seat, CHARGE_PINNED, sizeof(struct queue_memory),
                request->message.is_returning, request->problem))
        return false;
    struct queue *queue = queue_take(request->problem);
    if (queue && queue_start(queue, session, request->message.position, request->problem)) {
        set_queue(session, request->message.slot, queue);
        request->reply->fd = fd_take(&queue->memory_fd);
        return true;
    }
    refund(session->seat, CHARGE_PINNED, sizeof(struct queue_memory));
    queue_free(queue);
    return false;
}

static void add_range(struct session *session, struct ranges *ranges, struct range range) {
    pthread_mutex_lock(&session->lock);
    if (!ranges_add(ranges, range))
        out_of_memory();
    pthread_mutex_unlock(&session->lock);
}

static bool may_add_slab(const struct request *request) {
    uint64_t size = request->message.size;
    if (size == 0 || size % slab_unit() != 0)
        return REFUSE(request->problem, FAILURE_INVALID,
                      "a slab's size must be a multiple of %" PRIu64, slab_unit());
    return ranges_count(&request->session->slabs) < LIMIT_SLABS ||
           REFUSE(request->problem, FAILURE_LIMIT,
                  "this client's GPU memory passes the limit of %d slabs; free some buffers",
                  LIMIT_SLABS);
}

static bool create_slab(const struct request *request) {
    struct session *session = request->session;
    struct range slab = {.size = request->message.size};
    if (!may_add_slab(request) ||
        !charge(session->seat, CHARGE_GPU, slab.size, false, request->problem))
        return false;
    if (!slab_create(slab.size, &slab.start, &request->reply->fd, request->problem)) {
        refund(session->seat, CHARGE_GPU, slab.size);
        return false;
    }
    add_range(session, &session->slabs, slab);
    request->reply->message.address = session->latest_slab.address = slab.start;
    session->latest_slab.request_id = request->id;
    return true;
}

static bool import_slab(const struct request *request) {
    struct session *session = request->session;
    struct range slab = {request->message.address, request->message.size, NULL};
    if (!may_add_slab(request) ||
        !slab_import(request->fd, slab.start, slab.size, request->problem))
        return false;
    charge_anyway(session->seat, CHARGE_GPU, slab.size);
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

static bool free_slab(const struct request *request) {
    struct session *session = request->session;
    bool is_latest = request->message.request_id == session->latest_slab.request_id &&
                     request->message.address == 0;
    struct range *held = ranges_holding(
        &session->slabs, is_latest ? session->latest_slab.address : request->message.address, 1);
    if (!held)
        return REFUSE(request->problem, FAILURE_INVALID, "this client has no slab at 0x%" PRIx64,
                      request->message.address);
    refund(session->seat, CHARGE_GPU, drop_slab(session, held).size);
    return true;
}

static void set_host(struct session *session, size_t slot, struct pinned *host) {
    struct pinned *earlier = session->hosts[slot];
    pthread_mutex_lock(&session->lock);
    session->hosts[slot] = host;
    pthread_mutex_unlock(&session->lock);
    if (earlier)
        refund(session->seat, CHARGE_PINNED, earlier->size);
    pinned_release(earlier);
}

static bool remove_host(const struct request *request) {
    set_host(request->session, request->message.slot, NULL);
    return true;
}

static bool add_host(const struct request *request) {
    struct session *session = request->session;
    if (!charge(session->seat, CHARGE_PINNED, request->message.size, request->message.is_returning,
                request->problem))
        return false;
    struct pinned *host = pinned_new(request->fd, request->message.size, request->problem);
    if (host)
        set_host(session, request->message.slot, host);
    else
        refund(session->seat, CHARGE_PINNED, request->message.size);
    return host != NULL;
}

/* A shared instance has one copy on the GPU however many use it, but each answers for all of it. */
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
    refund(session->seat, CHARGE_GPU, earlier->bytes);
    instances_put_back(earlier);
}

static bool unload_module(const struct request *request) {
    set_instance(request->session, request->message.slot, NULL);
    return true;
}

static bool load_module(struct session *session, struct span payload, struct reply *reply,
                        struct problem *problem) {
    struct load_message load;
    if (wire_decode(payload, &load_schema, &load) < 0 || load.slot >= LIMIT_LOADED_MODULES)
        return REFUSE(problem, FAILURE_PROTOCOL, "the request to load a module is malformed");
    if (!charge(session->seat, CHARGE_GPU, load_bytes(&load), false, problem))
        return false;
    struct instance *instance = instances_take(&load, problem);
    if (instance) {
        charge_anyway(session->seat, CHARGE_GPU, instance->bytes);
        set_instance(session, load.slot, instance);
        reply->message.bounds = must_span(&instance->bounds);
    }
    refund(session->seat, CHARGE_GPU, load_bytes(&load));
    return instance != NULL;
}

static bool find_global(const struct request *request) {
    struct session *session = request->session;
    struct instance *instance = session->instances[request->message.slot];
    struct range variable = {.owner = instance};
    if (!instance || instance->is_shared)
        return REFUSE(request->problem, FAILURE_INVALID,
                      "a client reaches only the variables of an instance of its own");
    if (!driver_did(cuda.cuModuleGetGlobal_v2(&variable.start, &variable.size, instance->module,
                                              request->message.symbol.data),
                    "find the variable", request->problem))
        return false;
    if (variable.size > 0 && !ranges_holding(&session->variables, variable.start, 1))
        add_range(session, &session->variables, variable);
    request->reply->message.address = variable.start;
    request->reply->message.size = variable.size;
    return true;
}

bool session_handle(struct session *session, const struct frame *frame, struct reply *reply,
                    struct problem *problem) {
    static const struct {
        enum launch_message_type type;
        unsigned slots;
        bool (*handle)(const struct request *);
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
        return load_module(session, frame->payload, reply, problem);
    struct request request = {
        .session = session, .id = frame->id, .fd = frame->fd, .reply = reply, .problem = problem};
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i].type != frame->type)
            continue;
        if (wire_decode(frame->payload, &resource_schema, &request.message) < 0 ||
            request.message.slot >= handlers[i].slots)
            return REFUSE(problem, FAILURE_PROTOCOL, "a request to the executor is malformed");
        return handlers[i].handle(&request);
    }
    return REFUSE(problem, FAILURE_PROTOCOL,
                  "this executor (%s) does not know request type %u; upgrade or restart kcached",
                  KCACHE_RELEASE, frame->type);
}

void session_release_all(struct session *session) {
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++) {
        if (session->queues[slot])
            queue_stop(session->queues[slot]);
    }
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++)
        drop_queue(session, slot);
    /* Slabs stay charged: the client may live on, with their descriptors. The daemon knows. */
    while (ranges_count(&session->slabs) > 0)
        drop_slab(session, ranges_at(&session->slabs, 0));
    for (size_t slot = 0; slot < LIMIT_HOST_BUFFERS; slot++)
        set_host(session, slot, NULL);
    for (size_t slot = 0; slot < LIMIT_LOADED_MODULES; slot++)
        set_instance(session, slot, NULL);
    ranges_free(&session->slabs);
    ranges_free(&session->variables);
}
