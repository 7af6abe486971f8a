#include "daemon/server/call.h"

#include "proto/limits.h"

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
    link_charge(call->connection->link, bytes);
}

void call_begin_lookup(struct call *call) {
    if (links_were_read_since(&call->server->store_mark))
        store_sync_memory(call->server->store);
    call->memory_clearings = call->server->memory.clearings;
}

void call_keep_entry(struct call *call, struct entry *entry) {
    if (call->memory_clearings == call->server->memory.clearings)
        memory_keep(&call->server->memory, entry);
}

void call_note_use(struct call *call, struct entry *entry) {
    store_add_holder(call->server->store, entry, call->connection->user);
    store_note_use(call->server->store, entry, call->connection->user, 1);
}

void call_end(struct call *call) {
    map_remove(&call->connection->calls_by_id, &call->by_id);
    list_remove(&call->node);
    call->server->open_calls--;
    call->server->awaited_calls -= call->is_awaited;
    link_refund(call->connection->link, call->charged_bytes);
    call->server->last_call_ms = uv_now(uv_default_loop());
    call->destroy(call);
}

void call_reply(struct call *call, uint16_t type, const struct schema *schema,
                const void *message) {
    link_send(call->connection->link, type, call->id, schema, message, -1);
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

static bool client_has_list(const struct connection *connection, const struct entry *entry,
                            size_t list) {
    const struct shared_field *field = &entry->shared_fields[list];
    return field->bytes.size > 0 &&
           span_equal(BYTES_OF(connection->kept_lists[list]), BYTES_OF(field->key));
}

static void abridge(struct connection *connection, const struct entry *entry,
                    struct module_message *module, struct buffer *storage) {
    struct span rest = entry->body;
    size_t size = rest.size;
    uint64_t omitted = 0;
    for (size_t i = 0; i < SHARED_LISTS; i++) {
        omitted |= (uint64_t)client_has_list(connection, entry, i) << i;
        size -= omitted >> i ? entry->shared_fields[i].bytes.size : 0;
    }
    module->is_to_be_kept = !(omitted & 1 << SHARED_HEADERS) || size > LIMIT_INLINE_MODULE_BYTES;
    for (size_t i = 0; i < SHARED_LISTS; i++) {
        struct span field = entry->shared_fields[i].bytes;
        if (module->is_to_be_kept) {
            connection->kept_lists[i] = entry->shared_fields[i].key;
        } else if (omitted >> i & 1) {
            buffer_append(storage, span_of(rest.data, (size_t)(field.data - rest.data)));
            rest = span_skip(rest, (size_t)(field.data - rest.data) + field.size);
        }
    }
    if (module->is_to_be_kept)
        return;
    buffer_append(storage, rest);
    module->body = must_span(storage);
    module->omitted_lists = omitted;
}

void call_send_module(struct call *call, const struct entry *entry, struct delivery delivery) {
    SCOPED_BUFFER(abridged);
    struct connection *connection = call->connection;
    struct module_message module = {.id = BYTES_OF(entry->id),
                                    .origin = delivery.origin,
                                    .compile_us = entry->compile_us,
                                    .body = entry->body_fd < 0 ? entry->body : span_text(""),
                                    .epoch = delivery.epoch,
                                    .proof = delivery.proof};
    if (delivery.may_abridge && entry->shared_fields[SHARED_HEADERS].bytes.size > 0)
        abridge(connection, entry, &module, &abridged);
    uint16_t type = delivery.is_offer ? MESSAGE_OFFER : MESSAGE_MODULE;
    int fd = module.omitted_lists ? -1 : entry->body_fd;
    bool has_company =
        connection->calls_by_id.count > 1 || channel_has_input(link_channel(connection->link));
    if (fd < 0 && has_company)
        link_gather(connection->link, type, call->id, &module_schema, &module);
    else
        connection_send(connection, type, call->id, &module_schema, &module, fd);
}

void call_reply_entry(struct call *call, const struct entry *entry, struct delivery delivery) {
    if (entry->kind == ENTRY_MODULE)
        call_send_module(call, entry, delivery);
    else
        link_send_encoded(call->connection->link, MESSAGE_ERROR, call->id, entry->body);
    call_end(call);
}
