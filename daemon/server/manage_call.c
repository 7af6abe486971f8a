/* A request to list, remove, pin or verify entries. It goes no faster than its client reads. */
#include "daemon/server/call.h"
#include "daemon/server/json.h"
#include "daemon/store/chore.h"
#include "proto/limits.h"

/* The short pause is when other daemons get the store's lock. */
enum { STEP_PAUSE_MS = 2, READER_PAUSE_MS = 20 };

struct manage_call {
    struct call call;
    struct chore *chore;
    struct timer *pause;
};

static void destroy(struct call *call) {
    struct manage_call *manage = CONTAINER_OF(call, struct manage_call, call);
    call->connection->quota->chores.used--;
    chore_free(manage->chore);
    timer_free(manage->pause);
    free(manage);
}

static void resume(void *owner) {
    struct manage_call *manage = owner;
    if (channel_unsent(link_channel(manage->call.connection->link)) > 0)
        timer_start(manage->pause, READER_PAUSE_MS);
    else
        chore_continue(manage->chore);
}

static void on_stepped(void *owner, const struct progress_message *progress) {
    struct manage_call *manage = owner;
    size_t held = progress->total * sizeof(struct chosen);
    if (held > manage->call.charged_bytes)
        call_charge(&manage->call, held);
    link_send(manage->call.connection->link, MESSAGE_PROGRESS, manage->call.id, &progress_schema,
              progress, -1);
    timer_start(manage->pause, STEP_PAUSE_MS);
}

static void on_ended(void *owner, const struct chore_result *result) {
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
    cJSON_AddBoolToObject(report, "file_checked", result->has_checked_file);
    add_text(report, "file_problem", result->found_ruin ? result->problem : NULL);
    call_reply_json(&manage->call, report);
}

static enum failure check(const struct connection *connection, struct span payload,
                          struct manage_message *order, struct buffer *problem) {
    if (wire_decode(payload, &manage_schema, order) < 0 || order->action < MANAGE_LIST ||
        order->action > MANAGE_LAST || (order->flags & ~(uint64_t)MANAGE_KNOWN_FLAGS) ||
        order->order >= ENTRY_ORDERS || order->user >= (uid_t)-1 || order->unused_us > INT64_MAX ||
        order->limit > INT64_MAX) {
        buffer_append_text(
            problem, "the request is malformed, or uses a feature that this daemon (" KCACHE_RELEASE
                     ") lacks; upgrade or restart kcached");
        return FAILURE_PROTOCOL;
    }
    if ((order->flags & MANAGE_ONE_USER) && order->user != connection->user &&
        !connection_is_privileged(connection)) {
        buffer_append_text(problem, "only root and the daemon's owner may name another user");
        return FAILURE_INVALID;
    }
    if (wire_list_count(order->ids) > LIMIT_CHOSEN_IDS)
        buffer_printf(problem, "the request passes the limit of %d ids", LIMIT_CHOSEN_IDS);
    else if (order->name.size > LIMIT_GLOB_BYTES)
        buffer_printf(problem, "the name passes the limit of %d bytes for a pattern",
                      LIMIT_GLOB_BYTES);
    else if (!meter_has_room(&connection->quota->chores, 0))
        quota_refuse(connection->quota, EXCESS_CHORES, problem);
    return problem->size > 0 ? FAILURE_LIMIT : FAILURE_NONE;
}

void manage_call_start(struct connection *connection, const struct frame *frame) {
    static const struct chore_events events = {on_stepped, on_ended};
    SCOPED_BUFFER(problem);
    struct manage_call *manage = must_alloc(sizeof *manage);
    struct manage_message order;
    call_begin(&manage->call, connection, frame->id, destroy);
    connection->quota->chores.used++;
    enum failure failure = check(connection, frame->payload, &order, &problem);
    if (failure) {
        call_fail(&manage->call, failure, buffer_text(&problem));
        return;
    }
    int64_t user = order.flags & MANAGE_ONE_USER          ? (int64_t)order.user
                   : connection_is_privileged(connection) ? EVERY_USER
                                                          : connection->user;
    call_charge(&manage->call, frame->payload.size);
    manage->pause = timer_new(resume, manage);
    manage->chore = chore_start(connection->server->store, frame->payload, connection->user, user,
                                &events, manage);
}
