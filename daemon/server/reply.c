#include "daemon/server/reply.h"

#include "proto/limits.h"

static bool client_has_list(const struct connection *connection, const struct entry *entry,
                            size_t list) {
    const struct shared_field *field = &entry->shared_fields[list];
    return field->bytes.size > 0 &&
           span_equal(BYTES_OF(connection->kept_lists[list]), BYTES_OF(field->key));
}

/* Builds a body without the lists that the client has, or else has the client keep this one's. */
static void omit_lists(struct connection *connection, const struct entry *entry,
                       struct module_message *module, struct buffer *short_body) {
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
            buffer_append(short_body, span_of(rest.data, (size_t)(field.data - rest.data)));
            rest = span_skip(rest, (size_t)(field.data - rest.data) + field.size);
        }
    }
    if (module->is_to_be_kept)
        return;
    buffer_append(short_body, rest);
    module->body = must_span(short_body);
    module->omitted_lists = omitted;
}

void reply_module(struct connection *connection, uint32_t id, const struct entry *entry,
                  struct reply_options options) {
    SCOPED_BUFFER(short_body);
    struct module_message module = {.id = BYTES_OF(entry->id),
                                    .origin = options.origin,
                                    .compile_us = entry->compile_us,
                                    .body = entry->body_fd < 0 ? entry->body : span_text(""),
                                    .stamp_query = options.stamp_query};
    if (options.may_repeat)
        module.epoch = repeats_grant(&connection->server->repeats, &connection->repeats);
    if (options.may_omit_lists && connection->checks.takes_stamp_queries &&
        entry->shared_fields[SHARED_HEADERS].bytes.size > 0)
        omit_lists(connection, entry, &module, &short_body);
    int fd = module.omitted_lists ? -1 : entry->body_fd;
    connection_send(connection, MESSAGE_MODULE, id, &module_schema, &module, fd);
}
