/* A request to store some entries of a bundle. */
#include "daemon/server/call.h"
#include "daemon/server/json.h"
#include "proto/limits.h"

struct import_call {
    struct call call;
    struct buffer payload;
    struct import_request order; /* points into `payload` */
    struct toolchain_waiter waiter;
    struct store_call *store_call;
};

static void destroy(struct call *call) {
    struct import_call *import = CONTAINER_OF(call, struct import_call, call);
    call->connection->quota->maintenances.used--;
    list_remove(&import->waiter.node);
    store_cancel(import->store_call);
    buffer_free(&import->payload);
    free(import);
}

static void on_imported(void *owner, struct store_result *result) {
    struct import_call *import = owner;
    const struct import_counts *counts = &result->imported;
    const char *folder = import->call.server->settings->cache_dir;
    import->store_call = NULL;
    if (counts->is_malformed) {
        call_fail(&import->call, FAILURE_INVALID,
                  "an entry of the bundle is malformed, or from a newer kcache than this daemon "
                  "(" KCACHE_RELEASE "); export it again, or upgrade kcached");
        return;
    }
    cJSON *report = cJSON_CreateObject();
    char *problem = must_copy(result->problem);
    add_text(report, "cache_dir", folder);
    add_count(report, "added", counts->added);
    add_count(report, "present", counts->present);
    add_count(report, "foreign", counts->foreign);
    add_count(report, "evicted", counts->evicted);
    cJSON_AddBoolToObject(report, "private", import->order.is_private);
    add_text(report, "problem", *problem ? problem : NULL);
    free(problem);
    call_reply_json(&import->call, report);
}

static void on_toolchain_known(struct toolchain_waiter *waiter, const char *problem) {
    struct import_call *import = CONTAINER_OF(waiter, struct import_call, waiter);
    struct call *call = &import->call;
    (void)problem; /* entries from a client's own NVRTC need no toolkit */
    import->order.toolchain = call_copy_toolchain(call);
    import->store_call = store_import(call->server->store, call->connection->user, import->order,
                                      on_imported, import);
}

static enum failure check(const struct connection *connection, struct span payload,
                          struct import_message *message, struct buffer *problem) {
    if (wire_decode(payload, &import_schema, message) < 0 ||
        (message->flags & ~(uint64_t)IMPORT_KNOWN_FLAGS) || message->user >= NO_OWNER) {
        buffer_append_text(problem, UNKNOWN_FEATURE);
        return FAILURE_PROTOCOL;
    }
    if ((message->flags & IMPORT_FOR_USER) &&
        !connection_may_name(connection, (uid_t)message->user, problem))
        return FAILURE_INVALID;
    if (wire_list_count(message->entries) > LIMIT_IMPORTED_ENTRIES)
        buffer_printf(problem, "the request passes the limit of %d entries",
                      LIMIT_IMPORTED_ENTRIES);
    else if (!meter_has_room(&connection->quota->maintenances, 0))
        quota_refuse(connection->quota, EXCESS_MAINTENANCES, problem);
    return problem->size > 0 ? FAILURE_LIMIT : FAILURE_NONE;
}

void import_call_start(struct connection *connection, const struct frame *frame) {
    SCOPED_BUFFER(problem);
    struct import_call *import = must_alloc(sizeof *import);
    struct import_message message;
    call_begin(&import->call, connection, frame->id, destroy);
    connection->quota->maintenances.used++;
    list_init(&import->waiter.node);
    call_charge(&import->call, 2 * frame->payload.size);
    buffer_append(&import->payload, frame->payload);
    enum failure failure = check(connection, must_span(&import->payload), &message, &problem);
    if (failure) {
        call_fail(&import->call, failure, buffer_text(&problem));
        return;
    }
    bool names_user = message.flags & IMPORT_FOR_USER;
    import->order =
        (struct import_request){.entries = message.entries,
                                .user = names_user ? (uid_t)message.user : connection->user,
                                .is_private = names_user || !connection_is_privileged(connection),
                                .is_dry_run = message.flags & IMPORT_DRY_RUN};
    import->waiter.loaded = on_toolchain_known;
    toolchain_manager_await(&connection->server->toolchains, &import->waiter);
}
