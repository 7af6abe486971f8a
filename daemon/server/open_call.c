/* A request for a module by its id. */
#include "daemon/server/call.h"

struct open_call {
    struct call call;
    struct store_call *store_call;
};

static void destroy(struct call *call) {
    struct open_call *open = CONTAINER_OF(call, struct open_call, call);
    store_cancel(open->store_call);
    free(open);
}

static bool may_open(const struct call *call, const struct entry *entry) {
    return entry && (entry_is_held_by(entry, call->connection->user) ||
                     connection_is_privileged(call->connection));
}

static void serve(struct call *call, struct entry *entry, enum origin origin) {
    call_keep_entry(call, entry);
    if (!call->connection->is_observer && entry_is_held_by(entry, call->connection->user))
        store_note_hits(call->server->store, entry, call->connection->user, 1);
    call_reply_entry(call, entry, (struct reply_options){.origin = origin});
}

static void on_loaded(void *owner, struct store_result *result) {
    struct open_call *open = owner;
    struct entry *entry = entries_pop(&result->entries);
    open->store_call = NULL;
    /* Another user's entry gets the same answer as none. */
    if (may_open(&open->call, entry))
        serve(&open->call, entry, ORIGIN_DISK);
    else
        call_fail(&open->call, FAILURE_NOT_FOUND,
                  "you have no module with this id, or it was evicted; compile its source again");
    entry_unref(entry);
}

void open_call_start(struct connection *connection, const struct frame *frame) {
    struct open_call *open = must_alloc(sizeof *open);
    struct open_message message;
    struct entry_id id;
    call_begin(&open->call, connection, frame->id, destroy);
    if (wire_decode(frame->payload, &open_schema, &message) < 0 ||
        message.id.size != sizeof id.bytes) {
        call_fail(&open->call, FAILURE_PROTOCOL, "the request for a module is malformed");
        return;
    }
    memcpy(id.bytes, message.id.data, sizeof id.bytes);
    call_begin_lookup(&open->call);
    /* The store may know of a holder whom another daemon added. */
    struct entry *entry = memory_cache_find_id(&connection->server->memory, &id);
    if (may_open(&open->call, entry))
        serve(&open->call, entry, ORIGIN_MEMORY);
    else
        open->store_call =
            store_load(connection->server->store, connection->user, &id, on_loaded, open);
}
