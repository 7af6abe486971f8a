/* A client's way from its request into an executor, and out again. */
#include <errno.h>

#include "daemon/launch/pool.h"
#include "util/io.h"

struct seat *seat_new(struct pool *pool, uid_t user, struct buffer *problem) {
    struct account *account = account_of(&pool->accounts, user);
    uint32_t index = 0;
    if (!account) {
        buffer_printf(problem, "the daemon has no room for another user: %s", strerror(errno));
        return NULL;
    }
    if (!account_take_seat(account, &index)) {
        buffer_printf(problem, "this user passes the limit of %d clients on the GPU; close some",
                      LIMIT_GPU_CLIENTS);
        return NULL;
    }
    struct seat *seat = must_alloc(sizeof *seat);
    *seat = (struct seat){.pool = pool, .account = account, .index = index};
    list_init(&seat->node);
    return seat;
}

static void stand_up(struct seat *seat) {
    struct executor *executor = seat->executor;
    list_remove(&seat->node);
    seat->executor = NULL;
    seat->is_known_to_executor = false;
    if (executor)
        executor_note_seats(executor);
}

static void answer(struct seat *seat, int socket, const struct error_message *error) {
    struct seat_request *request = seat->request;
    seat->request = NULL;
    request->answer(request, socket, error ? 0 : seat->executor->id, error);
}

void seat_refuse(struct seat *seat, const struct error_message *error) {
    stand_up(seat);
    answer(seat, -1, error);
}

/* Its executor is ready. */
void seat_enter(struct seat *seat) {
    CLEANUP(fd_close) int socket = child_seat(seat->executor->child, seat->index);
    seat->is_known_to_executor = socket >= 0;
    if (socket >= 0)
        answer(seat, socket, NULL);
    else
        seat_refuse(seat, &(struct error_message){
                              .code = FAILURE_LIMIT,
                              .message = span_text("the daemon is out of file descriptors")});
}

void seat_place(struct seat *seat, struct seat_request *request) {
    SCOPED_BUFFER(problem);
    struct error_message error = {0};
    seat->request = request;
    if (seat->executor)
        return;
    struct executor *executor = pool_choose(seat->pool, seat->account, request, &error, &problem);
    if (error.code != FAILURE_NONE) {
        error.message = buffer_span(&problem);
        seat_refuse(seat, &error);
        return;
    }
    seat->executor = executor;
    list_append(executor ? &executor->seats : &seat->pool->waiting, &seat->node);
    if (executor)
        executor_note_seats(executor);
    if (executor && executor->state == EXECUTOR_IS_READY)
        seat_enter(seat);
}

/* Its executor has let go of it, or it may have a place now. */
void seat_leave(struct seat *seat) {
    stand_up(seat);
    if (seat->request) {
        seat_place(seat, seat->request);
    } else if (seat->is_abandoned) {
        account_free_seat(seat->account, seat->index);
        free(seat);
    }
}

void seat_abandon(struct seat *seat) {
    if (!seat)
        return;
    seat->is_abandoned = true;
    seat->request = NULL;
    if (!seat->is_known_to_executor)
        seat_leave(seat);
}
