#include "daemon/server/call.h"

/* About what any open call takes. */
enum { CALL_BYTES = 1024 };

void call_begin(struct call *call, struct connection *connection, uint32_t id,
                void (*destroy)(struct call *)) {
    *call = (struct call){
        .connection = connection, .server = connection->server, .id = id, .destroy = destroy};
    map_insert(&connection->calls_by_id, &call->by_id, span_of(&call->id, sizeof call->id));
    list_append(&connection->calls, &call->node);
    call->server->open_calls++;
    call->is_awaited = call->server->state == SERVER_SERVING;
    call->server->awaited_calls += call->is_awaited;
    call_charge(call, CALL_BYTES);
}

void call_charge(struct call *call, size_t bytes) {
    call->charged_bytes += bytes;
    endpoint_charge(call->connection->endpoint, bytes);
}

void call_begin_lookup(struct call *call) {
    store_sync_memory_for_requests(call->server->store);
    call->memory_clearings = call->server->memory.clearings;
}

void call_keep_entry(struct call *call, struct entry *entry) {
    if (call->memory_clearings == call->server->memory.clearings)
        memory_cache_keep(&call->server->memory, entry);
}

struct toolchain_copy call_copy_toolchain(const struct call *call) {
    const struct toolchain *current = call->server->toolchains.current;
    struct toolchain_copy toolchain = {0};
    if (current) {
        struct request_context context = toolchain_context(current, 0);
        buffer_append(&toolchain.identity, context.timed_toolchain);
        buffer_append(&toolchain.folders, context.include_dirs);
    }
    return toolchain;
}

void call_end(struct call *call) {
    map_remove(&call->connection->calls_by_id, &call->by_id);
    list_remove(&call->node);
    call->server->open_calls--;
    call->server->awaited_calls -= call->is_awaited;
    endpoint_refund(call->connection->endpoint, call->charged_bytes);
    call->server->last_call_ms = uv_now(uv_default_loop());
    call->destroy(call);
}

void call_reply(struct call *call, uint16_t type, const struct schema *schema,
                const void *message) {
    endpoint_send(call->connection->endpoint, type, call->id, schema, message, -1);
    call_end(call);
}

void call_fail(struct call *call, enum failure code, const char *message) {
    call_reply(call, MESSAGE_ERROR, &error_schema,
               &(struct error_message){.code = code, .message = span_text(message)});
}

void call_reply_json(struct call *call, cJSON *report) {
    char *json = cJSON_PrintUnformatted(report);
    if (!json)
        out_of_memory();
    call_reply(call, MESSAGE_REPORT, &report_schema, &(struct report_message){span_text(json)});
    cJSON_free(json);
    cJSON_Delete(report);
}

void call_reply_entry(struct call *call, const struct entry *entry,
                      struct reply_options reply_options) {
    if (entry->kind == ENTRY_MODULE) {
        reply_module(call->connection, call->id, entry, reply_options);
        call_end(call);
        return;
    }
    struct error_message error;
    wire_decode(entry->body, &error_schema, &error);
    error.origin = error.is_repeatable ? reply_options.origin : 0;
    error.compile_us = error.is_repeatable ? entry->compile_us : 0;
    call_reply(call, MESSAGE_ERROR, &error_schema, &error);
}
