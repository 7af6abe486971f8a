#include "daemon/executor/tenant.h"

#include <errno.h>
#include <sys/mman.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/driver.h"
#include "daemon/executor/parent.h"
#include "daemon/executor/watchdog.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list tenants = {&tenants, &tenants};

struct list *registry_lock(void) {
    pthread_mutex_lock(&lock);
    return &tenants;
}

void registry_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static int send_problem(struct channel *channel, uint32_t id, const struct problem *problem) {
    return channel_send(
        channel, MESSAGE_ERROR, id, &error_schema,
        &(struct error_message){.code = problem->code, .message = span_text(problem->text)});
}

static int answer(struct tenant *tenant, const struct frame *frame) {
    struct reply reply = {.fd = -1};
    struct problem problem;
    if (!tenant_handle(tenant, frame, &reply, &problem))
        return send_problem(&tenant->channel, frame->id, &problem);
    int result = channel_queue(&tenant->channel, LAUNCH_DONE, frame->id, &resource_schema,
                               &reply.message, reply.fd);
    fd_close(&reply.fd);
    return result < 0 ? result : channel_drain(&tenant->channel);
}

static void tenant_free(struct tenant *tenant) {
    registry_lock();
    list_remove(&tenant->node);
    registry_unlock();
    if (tenant->mailbox)
        munmap(tenant->mailbox, sizeof *tenant->mailbox);
    fd_close(&tenant->mailbox_fd);
    channel_close(&tenant->channel);
    parent_tell(EXECUTOR_LEFT, tenant->seat);
    free(tenant);
}

static void serve(void *thing) {
    struct tenant *tenant = thing;
    struct frame frame;
    for (int result = 0; result == 0 && channel_receive(&tenant->channel, &frame) == 0;) {
        result = answer(tenant, &frame);
        fd_close(&frame.fd);
    }
    tenant->left_at_us = monotonic_us();
    watchdog_wake();
    tenant_release_all(tenant);
    tenant_free(tenant);
}

static bool open_mailbox(struct tenant *tenant, struct problem *problem) {
    tenant->mailbox_fd = shared_memory_create("kcache-mailbox", sizeof *tenant->mailbox);
    if (tenant->mailbox_fd >= 0)
        tenant->mailbox = shared_memory_map(tenant->mailbox_fd, sizeof *tenant->mailbox, NULL, 0);
    return tenant->mailbox ||
           REFUSE(problem, FAILURE_LIMIT, "the executor has no room for another client: %s",
                  strerror(errno));
}

void tenant_start(uint32_t seat, int socket) {
    struct tenant *tenant = must_alloc(sizeof *tenant);
    struct problem problem;
    pthread_t thread;
    tenant->seat = seat;
    list_init(&tenant->node);
    pthread_mutex_init(&tenant->lock, NULL);
    channel_init(&tenant->channel, socket, LIMIT_REPLY_BYTES, true);
    charges_clear(seat);
    if (open_mailbox(tenant, &problem)) {
        list_append(registry_lock(), &tenant->node);
        registry_unlock();
        if (driver_thread_start(&thread, serve, tenant, &problem)) {
            pthread_detach(thread);
            return;
        }
    }
    send_problem(&tenant->channel, 0, &problem);
    tenant_free(tenant);
}
