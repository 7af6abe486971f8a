#include "daemon/server/repeat_lookup.h"

#include "daemon/server/reply.h"
#include "util/io.h"

enum { MOST_BYTES = 4 << 20, LARGEST_PAYLOAD = 64 << 10 };

struct route {
    uint64_t epoch;
    struct entry_id id;
};

void repeat_lookup_init(struct repeat_lookup *repeat_lookup) {
    lru_init(&repeat_lookup->routes, MOST_BYTES);
}

void repeat_lookup_clear(struct repeat_lookup *repeat_lookup) {
    lru_clear(&repeat_lookup->routes);
}

void repeat_lookup_learn(struct server *server, struct span payload, const struct request *request,
                         const struct entry *entry) {
    if (entry->stored_manifest.size > 0 || payload.size > LARGEST_PAYLOAD ||
        request->notes.size > 0 || request->wants_upload || (request->job.flags & COMPILE_UNIT))
        return;
    struct route route = {server->repeats.epoch, entry->id};
    lru_put(&server->repeat_lookup.routes, payload, span_of(&route, sizeof route));
}

static struct entry *find_entry(struct server *server, struct span payload) {
    const struct route *route =
        payload.size <= LARGEST_PAYLOAD
            ? (const struct route *)lru_find(&server->repeat_lookup.routes, payload).data
            : NULL;
    if (!route || !toolchain_manager_current_for_requests(&server->toolchains))
        return NULL;
    store_sync_memory_for_requests(server->store);
    return route->epoch == server->repeats.epoch ? memory_cache_find_id(&server->memory, &route->id)
                                                 : NULL;
}

bool repeat_lookup_serve(struct connection *connection, const struct frame *frame) {
    struct server *server = connection->server;
    uint64_t started_us = monotonic_us();
    struct entry *entry =
        connection->check_context.is_observer ? NULL : find_entry(server, frame->payload);
    if (!entry)
        return false;
    reply_module(
        connection, frame->id, entry,
        (struct reply_options){.origin = ORIGIN_MEMORY,
                               .epoch = repeats_grant(connection),
                               .may_abridge = connection->check_context.takes_stamp_queries});
    statistics_count(&server->statistics, ORIGIN_MEMORY, monotonic_us() - started_us);
    server->statistics.saved_us += entry->compile_us;
    server->last_call_ms = uv_now(uv_default_loop());
    check_context_pass_over(&connection->check_context, frame->id);
    memory_cache_keep(&server->memory, entry);
    store_note_hit(server->store, entry, connection->user);
    return true;
}
