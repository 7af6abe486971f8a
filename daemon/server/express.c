#include "daemon/server/express.h"

#include "daemon/server/delivery.h"
#include "proto/io.h"

enum { MOST_BYTES = 4 << 20, LARGEST_PAYLOAD = 64 << 10 };

struct route {
    uint64_t epoch;
    struct entry_id id;
};

void express_init(struct express *express) {
    lru_init(&express->routes, MOST_BYTES);
}

void express_clear(struct express *express) {
    lru_clear(&express->routes);
}

void express_learn(struct server *server, struct span payload, const struct request *request,
                   const struct entry *entry) {
    if (entry->stored_manifest.size > 0 || payload.size > LARGEST_PAYLOAD ||
        request->notes.size > 0 || request->wants_upload || (request->job.flags & COMPILE_UNIT))
        return;
    struct route route = {server->repeats.epoch, entry->id};
    lru_put(&server->express.routes, payload, span_of(&route, sizeof route));
}

static struct entry *find_entry(struct server *server, struct span payload) {
    const struct route *route =
        payload.size <= LARGEST_PAYLOAD
            ? (const struct route *)lru_find(&server->express.routes, payload).data
            : NULL;
    if (!route || !keeper_current_for_requests(&server->keeper))
        return NULL;
    store_sync_memory_for_requests(server->store);
    return route->epoch == server->repeats.epoch ? memory_find_id(&server->memory, &route->id)
                                                 : NULL;
}

bool express_serve(struct connection *connection, const struct frame *frame) {
    struct server *server = connection->server;
    uint64_t started_us = monotonic_us();
    struct entry *entry =
        connection->inspector.is_observer ? NULL : find_entry(server, frame->payload);
    if (!entry)
        return false;
    deliver_module(connection, frame->id, entry,
                   (struct delivery){.origin = ORIGIN_MEMORY,
                                     .epoch = repeats_grant(connection),
                                     .may_abridge = connection->inspector.takes_surveys});
    statistics_count(&server->statistics, ORIGIN_MEMORY, monotonic_us() - started_us);
    server->statistics.saved_us += entry->compile_us;
    server->last_call_ms = uv_now(uv_default_loop());
    inspector_pass_over(&connection->inspector, frame->id);
    memory_keep(&server->memory, entry);
    store_note_hit(server->store, entry, connection->user);
    return true;
}
