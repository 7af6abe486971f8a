/* A request to list, remove, pin, verify or export entries. It goes no faster than its client
 * reads. */
#include "daemon/server/call.h"
#include "daemon/server/json.h"
#include "daemon/store/maintenance.h"
#include "proto/limits.h"

/* The short pause is when other daemons get the store's lock. */
enum { STEP_PAUSE_MS = 2, READER_PAUSE_MS = 20 };

struct manage_call {
    struct call call;
    struct buffer payload;
    int64_t user;
    struct toolchain_waiter waiter;
    struct maintenance *maintenance;
    struct timer *pause;
};

static void destroy(struct call *call) {
    struct manage_call *manage = CONTAINER_OF(call, struct manage_call, call);
    call->connection->quota->maintenances.used--;
    list_remove(&manage->waiter.node);
    buffer_free(&manage->payload);
    maintenance_free(manage->maintenance);
    timer_free(manage->pause);
    free(manage);
}

static void resume(void *owner) {
    struct manage_call *manage = owner;
    if (channel_unsent(endpoint_channel(manage->call.connection->endpoint)) > 0)
        timer_start(manage->pause, READER_PAUSE_MS);
    else
        maintenance_continue(manage->maintenance);
}

static void on_stepped(void *owner, const struct progress_message *progress) {
    struct manage_call *manage = owner;
    size_t held = progress->total * sizeof(struct selected_entry);
    if (held > manage->call.charged_bytes)
        call_charge(&manage->call, held);
    endpoint_send(manage->call.connection->endpoint, MESSAGE_PROGRESS, manage->call.id,
                  &progress_schema, progress, -1);
    timer_start(manage->pause, STEP_PAUSE_MS);
}

static void on_ended(void *owner, const struct maintenance_result *result) {
    struct manage_call *manage = owner;
    if (result->failure) {
        call_fail(&manage->call, result->failure, result->problem);
        return;
    }
    cJSON *report = cJSON_CreateObject();
    add_text(report, "cache_dir", manage->call.server->settings->cache_dir);
    add_count(report, "entries", result->entries);
    add_count(report, "bytes", result->bytes);
    add_count(report, "spared", result->spared);
    add_count(report, "damaged", result->damaged);
    add_count(report, "too_large", result->too_large);
    add_count(report, "withheld", result->withheld);
    cJSON_AddBoolToObject(report, "file_checked", result->has_checked_file);
    add_text(report, "file_problem", result->found_corruption ? result->problem : NULL);
    call_reply_json(&manage->call, report);
}

static enum failure check(const struct connection *connection, struct span payload,
                          struct manage_message *order, struct buffer *problem) {
    if (wire_decode(payload, &manage_schema, order) < 0 || order->action < MANAGE_LIST ||
        order->action > MANAGE_LAST || (order->flags & ~(uint64_t)MANAGE_KNOWN_FLAGS) ||
        order->order >= ENTRY_ORDERS || order->user >= (uid_t)-1 || order->unused_us > INT64_MAX ||
        order->limit > INT64_MAX || order->used_within_us > INT64_MAX ||
        (order->archs.size > 0 && order->action != MANAGE_EXPORT)) {
        buffer_append_text(problem, UNKNOWN_FEATURE);
        return FAILURE_PROTOCOL;
    }
    if ((order->flags & MANAGE_ONE_USER) &&
        !connection_may_name(connection, (uid_t)order->user, problem))
        return FAILURE_INVALID;
    if (wire_list_count(order->ids) > LIMIT_CHOSEN_IDS)
        buffer_printf(problem, "the request passes the limit of %d ids", LIMIT_CHOSEN_IDS);
    else if (wire_list_count(order->archs) > LIMIT_CHOSEN_ARCHS)
        buffer_printf(problem, "the request passes the limit of %d archs", LIMIT_CHOSEN_ARCHS);
    else if (order->name.size > LIMIT_GLOB_BYTES)
        buffer_printf(problem, "the name passes the limit of %d bytes for a pattern",
                      LIMIT_GLOB_BYTES);
    else if (!meter_has_room(&connection->quota->maintenances, 0))
        quota_refuse(connection->quota, EXCESS_MAINTENANCES, problem);
    return problem->size > 0 ? FAILURE_LIMIT : FAILURE_NONE;
}

static void start_maintenance(struct toolchain_waiter *waiter, const char *toolkit_problem) {
    static const struct maintenance_events events = {on_stepped, on_ended};
    struct manage_call *manage = CONTAINER_OF(waiter, struct manage_call, waiter);
    struct call *call = &manage->call;
    (void)toolkit_problem;
    manage->maintenance =
        maintenance_start(call->server->store, must_span(&manage->payload), call->connection->user,
                          manage->user, call_copy_toolchain(call), &events, manage);
    buffer_free(&manage->payload);
}

void manage_call_start(struct connection *connection, const struct frame *frame) {
    SCOPED_BUFFER(problem);
    struct manage_call *manage = must_alloc(sizeof *manage);
    struct manage_message order;
    call_begin(&manage->call, connection, frame->id, destroy);
    connection->quota->maintenances.used++;
    list_init(&manage->waiter.node);
    enum failure failure = check(connection, frame->payload, &order, &problem);
    if (failure) {
        call_fail(&manage->call, failure, buffer_text(&problem));
        return;
    }
    manage->user = order.flags & MANAGE_ONE_USER          ? (int64_t)order.user
                   : connection_is_privileged(connection) ? EVERY_USER
                                                          : connection->user;
    call_charge(&manage->call, frame->payload.size);
    manage->pause = timer_new(resume, manage);
    manage->waiter.loaded = start_maintenance;
    buffer_append(&manage->payload, frame->payload);
    if (order.action == MANAGE_EXPORT) /* which tells the toolkit's places from other options */
        toolchain_manager_await(&connection->server->toolchains, &manage->waiter);
    else
        start_maintenance(&manage->waiter, NULL);
}
