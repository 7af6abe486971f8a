#include "daemon/executor/session.h"

#include <errno.h>
#include <sys/mman.h>

#include "daemon/executor/charges.h"
#include "daemon/executor/driver.h"
#include "daemon/executor/parent.h"
#include "daemon/executor/watchdog.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list sessions = {&sessions, &sessions};

struct list *registry_lock(void) {
    pthread_mutex_lock(&lock);
    return &sessions;
}

void registry_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static int send_problem(struct channel *channel, uint32_t id, const struct problem *problem) {
    return channel_send(
        channel, MESSAGE_ERROR, id, &error_schema,
        &(struct error_message){.code = problem->code, .message = span_text(problem->text)});
}

static int answer(struct session *session, const struct frame *frame) {
    struct reply reply = {.fd = -1};
    struct problem problem;
    if (!session_handle(session, frame, &reply, &problem))
        return send_problem(&session->channel, frame->id, &problem);
    int result = channel_queue(&session->channel, LAUNCH_DONE, frame->id, &resource_schema,
                               &reply.message, reply.fd);
    fd_close(&reply.fd);
    return result < 0 ? result : channel_drain(&session->channel);
}

static void session_free(struct session *session) {
    registry_lock();
    list_remove(&session->node);
    registry_unlock();
    if (session->mailbox)
        munmap(session->mailbox, sizeof *session->mailbox);
    fd_close(&session->mailbox_fd);
    channel_close(&session->channel);
    parent_tell(EXECUTOR_LEFT, session->seat);
    free(session);
}

static void serve(void *thing) {
    struct session *session = thing;
    struct frame frame;
    for (int result = 0; result == 0 && channel_receive(&session->channel, &frame) == 0;) {
        result = answer(session, &frame);
        fd_close(&frame.fd);
    }
    session->left_at_us = monotonic_us();
    watchdog_wake();
    session_release_all(session);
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

void session_start(uint32_t seat, int socket) {
    struct session *session = must_alloc(sizeof *session);
    struct problem problem;
    pthread_t thread;
    session->seat = seat;
    list_init(&session->node);
    pthread_mutex_init(&session->lock, NULL);
    channel_init(&session->channel, socket, LIMIT_REPLY_BYTES, true);
    charges_clear(seat);
    if (open_mailbox(session, &problem)) {
        list_append(registry_lock(), &session->node);
        registry_unlock();
        if (driver_thread_start(&thread, serve, session, &problem)) {
            pthread_detach(thread);
            return;
        }
    }
    send_problem(&session->channel, 0, &problem);
    session_free(session);
}
