/* A request for an executor, answered with a socket to it. */
#include "daemon/server/call.h"

struct attach_call {
    struct call call;
    struct seat_request request;
    struct buffer avoided;
};

static void destroy(struct call *call) {
    struct attach_call *attach = CONTAINER_OF(call, struct attach_call, call);
    buffer_free(&attach->avoided);
    free(attach);
}

static void on_answer(struct seat_request *request, int socket, uint64_t executor,
                      const struct error_message *error) {
    struct call *call = &CONTAINER_OF(request, struct attach_call, request)->call;
    if (error) {
        call_reply(call, MESSAGE_ERROR, &error_schema, error);
        return;
    }
    connection_send(call->connection, MESSAGE_ATTACHED, call->id, &attached_schema,
                    &(struct attached_message){executor}, socket);
    call_end(call);
}

void attach_call_start(struct connection *connection, const struct frame *frame) {
    SCOPED_BUFFER(problem);
    struct server *server = connection->server;
    struct attach_call *attach = must_alloc(sizeof *attach);
    struct attach_message *wish = &attach->request.wish;
    call_begin(&attach->call, connection, frame->id, destroy);
    if (wire_decode(frame->payload, &attach_schema, wish) < 0 ||
        wish->avoided.size > LIMIT_EXECUTORS * sizeof(uint64_t) ||
        (connection->seat && connection->seat->request)) {
        call_fail(&attach->call, FAILURE_PROTOCOL,
                  "the request for an executor is malformed or out of turn");
        return;
    }
    if (server->gpu.arch == 0) {
        call_fail(&attach->call, FAILURE_DRIVER,
                  "the daemon has no GPU, so it can compile kernels but not launch them");
        return;
    }
    if (!connection->seat)
        connection->seat = seat_new(&server->pool, connection->user, &problem);
    if (!connection->seat) {
        call_fail(&attach->call, FAILURE_LIMIT, buffer_text(&problem));
        return;
    }
    buffer_append(&attach->avoided, wish->avoided);
    wish->avoided = must_span(&attach->avoided);
    attach->request.answer = on_answer;
    seat_place(connection->seat, &attach->request);
}
