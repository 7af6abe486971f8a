#include "daemon/cache/portable.h"

#include "daemon/base/compression.h"
#include "daemon/cache/manifest.h"
#include "daemon/cache/relocation.h"
#include "proto/limits.h"

// clang-format off
SCHEMA(portable, STRICT,
       FIELD(portable_message, 1, BYTES, request),
       FIELD(portable_message, 2, LIST, manifest),
       FIELD(portable_message, 3, BYTES, body),
       FIELD(portable_message, 4, NUMBER, compile_us),
       FIELD(portable_message, 5, NUMBER, place_count),
       FIELD(portable_message, 6, NUMBER, is_private));
// clang-format on

bool portable_pack(const struct entry *entry, size_t place_count, size_t limit,
                   struct buffer *packed) {
    SCOPED_BUFFER(plain);
    wire_encode(&plain, &portable_schema,
                &(struct portable_message){entry->request, entry->manifest, entry->body,
                                           entry->compile_us, place_count,
                                           entry->owner != NO_OWNER});
    return !plain.failed && plain.size <= LIMIT_REPLY_BYTES &&
           compress_bytes(buffer_span(&plain), packed) && packed->size <= limit;
}

/* Clients will be asked about these paths. */
static bool is_manifest(struct span manifest) {
    size_t count = 0;
    for (struct manifest_item item; wire_list_next_message(&manifest, &manifest_item_schema, &item);
         count++) {
        if (item.path.size == 0 || item.path.size > LIMIT_PATH_BYTES || span_has_nul(item.path) ||
            item.state < FILE_ABSENT || item.state > FILE_UNREADABLE)
            return false;
    }
    return manifest.size == 0 && count <= LIMIT_MANIFEST_PATHS;
}

bool portable_unpack(struct span packed, struct portable *portable) {
    enum { MOST_PLACES = 64 };
    const uint64_t longest_compile_us = 365ULL * 24 * 3600 * 1000 * 1000;
    struct portable_message *message = &portable->message;
    struct module_body body;
    *portable = (struct portable){0};
    if (!decompress_bytes(packed, &portable->bytes) ||
        wire_decode(buffer_span(&portable->bytes), &portable_schema, message) < 0 ||
        wire_decode(message->request, &job_schema, &portable->job) < 0 ||
        wire_decode(message->body, &module_body_schema, &body) < 0 ||
        message->place_count > MOST_PLACES || message->compile_us > longest_compile_us ||
        portable->job.name.size > LIMIT_PATH_BYTES)
        return false;
    portable->places = places_of(portable->job.options, message->place_count);
    return is_manifest(message->manifest) &&
           wire_list_count(portable->places) == message->place_count;
}

void portable_free(struct portable *portable) {
    buffer_free(&portable->bytes);
}

struct entry *portable_settle(const struct portable *portable, struct span places, uid_t owner) {
    SCOPED_BUFFER(manifest);
    SCOPED_BUFFER(request);
    SCOPED_BUFFER(body);
    const struct portable_message *message = &portable->message;
    bool moves = !span_equal(places, portable->places);
    if (moves && !relocate(&portable->job, message->manifest, message->body, portable->places,
                           places, &request, &body))
        return NULL;
    if (!moves)
        wire_encode(&request, &job_schema, &portable->job);
    if (owner != NO_OWNER)
        entry_append_owner(&manifest, owner);
    buffer_append(&manifest, message->manifest);
    struct entry *entry =
        entry_new_identified(ENTRY_MODULE, must_span(&request), must_span(&manifest),
                             moves ? must_span(&body) : message->body);
    entry->compile_us = message->compile_us;
    return entry;
}
