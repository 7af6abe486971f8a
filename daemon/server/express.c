#include "daemon/server/express.h"

#include "daemon/server/delivery.h"
#include "proto/io.h"

enum { MOST_BYTES = 4 << 20, LARGEST_PAYLOAD = 64 << 10 };

struct route {
    struct map_node node;
    struct list age;
    uint64_t epoch;
    struct entry_id id;
    char payload[];
};

static void forget(struct express *express, struct route *route) {
    express->bytes -= sizeof *route + route->node.key.size;
    map_remove(&express->by_payload, &route->node);
    list_remove(&route->age);
    free(route);
}

void express_init(struct express *express) {
    *express = (struct express){0};
    list_init(&express->by_age);
}

void express_clear(struct express *express) {
    map_clear(&express->by_payload, map_node_free);
    express_init(express);
}

void express_learn(struct server *server, struct span payload, const struct request *request,
                   const struct entry *entry) {
    struct express *express = &server->express;
    if (entry->stored_manifest.size > 0 || payload.size > LARGEST_PAYLOAD ||
        request->notes.size > 0 || (request->job.flags & COMPILE_UNIT))
        return;
    struct route *route = (struct route *)map_find(&express->by_payload, payload);
    if (route)
        forget(express, route);
    route = must_alloc(sizeof *route + payload.size);
    route->epoch = server->repeats.epoch;
    route->id = entry->id;
    map_insert(&express->by_payload, &route->node,
               span_of(memcpy(route->payload, payload.data, payload.size), payload.size));
    list_append(&express->by_age, &route->age);
    express->bytes += sizeof *route + payload.size;
    while (express->bytes > MOST_BYTES)
        forget(express, CONTAINER_OF(list_pop(&express->by_age), struct route, age));
}

static struct entry *find_entry(struct server *server, struct span payload) {
    const struct route *route = payload.size <= LARGEST_PAYLOAD
                                    ? (struct route *)map_find(&server->express.by_payload, payload)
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
    struct entry *entry = find_entry(server, frame->payload);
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
