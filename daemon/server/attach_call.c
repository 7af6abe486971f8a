/* An ATTACH request, answered with a socket to an executor (daemon/launch/pool.h). */
#include "daemon/server/call.h"

struct attach_call {
    struct call call;
    struct gpu_client_request request;
};

static void on_answer(struct gpu_client_request *request, int socket, uint64_t executor,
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
    struct attach_call *attach = call_new(sizeof *attach, connection, frame->id, NULL);
    struct attach_message *message = &attach->request.message;
    if (wire_decode(frame->payload, &attach_schema, message) < 0 ||
        message->avoided.size > LIMIT_EXECUTORS * sizeof(uint64_t) ||
        (connection->gpu_client && connection->gpu_client->request)) {
        call_fail(&attach->call, FAILURE_PROTOCOL,
                  "the request for an executor is malformed or out of turn");
        return;
    }
    if (server->gpu.arch == 0) {
        call_fail(&attach->call, FAILURE_DRIVER,
                  "the daemon has no GPU, so it can compile kernels but not launch them");
        return;
    }
    if (!connection->gpu_client)
        connection->gpu_client = gpu_client_new(&server->pool, connection->user, &problem);
    if (!connection->gpu_client) {
        call_fail(&attach->call, FAILURE_LIMIT, buffer_text(&problem));
        return;
    }
    buffer_append(&attach->call.payload, message->avoided);
    message->avoided = must_span(&attach->call.payload);
    attach->request.answer = on_answer;
    gpu_client_place(connection->gpu_client, &attach->request);
}
