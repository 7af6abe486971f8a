/* A NOT_CACHED request, which says why a program run went without a lookup. */
#include "daemon/server/call.h"

void not_cached_call_start(struct connection *connection, const struct frame *frame) {
    struct call *call = call_new(sizeof *call, connection, frame->id, NULL);
    struct not_cached_message message;
    if (wire_decode(frame->payload, &not_cached_schema, &message) < 0) {
        call_fail(call, FAILURE_PROTOCOL, UNKNOWN_FEATURE);
        return;
    }
    statistics_count_not_cached(&call->server->statistics, connection->user, &message);
    call_reply(call, MESSAGE_REPORT, &empty_schema, NULL);
}
