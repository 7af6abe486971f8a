/* An OPEN request, which asks for a module by its id. */
#include "daemon/kinds/table.h"
#include "daemon/server/call.h"

static bool is_callers(const struct entry *entry) {
    const struct job_kind *kind = job_kind_of(entry->request);
    return kind && kind->is_callers;
}

static bool may_open(const struct call *call, const struct entry *entry) {
    return entry && (entry_is_held_by(entry, call->connection->user) ||
                     (connection_is_privileged(call->connection) && !is_callers(entry)));
}

static void serve(struct call *call, struct entry *entry, enum origin origin) {
    call_keep_entry(call, entry);
    if (!call->connection->is_observer && entry_is_held_by(entry, call->connection->user))
        store_note_hits(call->server->store, entry, call->connection->user, 1);
    call_reply_entry(call, entry, (struct reply_options){.origin = origin});
}

static void on_loaded(void *owner, struct store_result *result) {
    struct call *call = owner;
    struct entry *entry = entries_pop(&result->entries);
    call->store_call = NULL;
    /* Another user's entry gets the same answer as a missing one, so that it stays secret. */
    if (may_open(call, entry))
        serve(call, entry, ORIGIN_DISK);
    else
        call_fail(call, FAILURE_NOT_FOUND,
                  "you have no module with this id, or it was evicted; compile its source again");
    entry_unref(entry);
}

void open_call_start(struct connection *connection, const struct frame *frame) {
    struct call *call = call_new(sizeof *call, connection, frame->id, NULL);
    struct open_message message;
    struct entry_id id;
    if (wire_decode(frame->payload, &open_schema, &message) < 0 ||
        message.id.size != sizeof id.bytes) {
        call_fail(call, FAILURE_PROTOCOL, "the request for a module is malformed");
        return;
    }
    memcpy(id.bytes, message.id.data, sizeof id.bytes);
    call_begin_lookup(call);
    struct entry *entry = memory_cache_find_id(&connection->server->memory, &id);
    if (may_open(call, entry))
        serve(call, entry, ORIGIN_MEMORY);
    else /* even if it is in memory, as another daemon may have made this user a holder */
        call->store_call = store_load(call->server->store, connection->user, &id, on_loaded, call);
}
