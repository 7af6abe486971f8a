#include "daemon/server/connection.h"

#include <errno.h>

#include "daemon/base/process.h"
#include "daemon/kinds/table.h"
#include "util/io.h"

void connection_send(struct connection *connection, uint16_t type, uint32_t id,
                     const struct schema *schema, const void *message, int fd) {
    if (fd < 0 || unread_fds_add(connection->unread_fds,
                                 channel_unsent_fds(endpoint_channel(connection->endpoint))))
        endpoint_send(connection->endpoint, type, id, schema, message, fd);
    else
        endpoint_disconnect(connection->endpoint, -ETOOMANYREFS);
}

bool connection_is_privileged(const struct connection *connection) {
    return user_is_privileged(connection->user);
}

bool connection_may_act_for(const struct connection *connection, uid_t user) {
    return user == connection->user || connection_is_privileged(connection);
}

bool connection_may_name(const struct connection *connection, uid_t user, struct buffer *problem) {
    bool may = connection_may_act_for(connection, user);
    if (!may)
        buffer_append_text(problem, "only root and the daemon's owner may name another user");
    return may;
}

/* The kind is kept in the entry, since decoding the request would slow every hit. */
static size_t counted_kind_of(struct entry *entry) {
    if (entry && !entry->job_kind)
        entry->job_kind = job_kind_of(entry->request);
    return entry && entry->job_kind ? kind_counted_as(entry->job_kind) : COUNTED_AS_NVRTC;
}

/* Every compile hit is counted here. `entry` is NULL if a repeat cannot be credited to one. */
static void count_hits(struct connection *connection, struct entry *entry, uint64_t count,
                       uint64_t compile_us) {
    connection->server->statistics.saved_us += count * compile_us;
    connection->server->statistics.by_kind[counted_kind_of(entry)].hits += count;
    if (entry)
        store_note_hits(connection->server->store, entry, connection->user, count);
}

void connection_count_reply(struct connection *connection, struct entry *entry, enum origin origin,
                            uint64_t started_us) {
    struct server *server = connection->server;
    bool is_hit = entry_is_result(entry) && origin != ORIGIN_COMPILED;
    if (connection->is_observer) {
        if (entry_is_result(entry))
            store_add_holder(server->store, entry, connection->user);
        return;
    }
    statistics_count(&server->statistics,
                     is_hit || entry->kind == ENTRY_MODULE ? origin : OUTCOME_FAILED,
                     monotonic_us() - started_us);
    server->statistics.error_hits += is_hit && entry->kind == ENTRY_COMPILE_ERROR;
    if (is_hit)
        count_hits(connection, entry, 1, entry->compile_us);
}

void connection_count_failure(struct connection *connection, uint64_t started_us) {
    if (!connection->is_observer)
        statistics_count(&connection->server->statistics, OUTCOME_FAILED,
                         monotonic_us() - started_us);
}

void connection_count_repeats(struct connection *connection, struct span records) {
    struct server *server = connection->server;
    struct entry_id id;
    for (struct repeat_record record; wire_list_next_message(&records, &repeat_schema, &record);) {
        if (record.id.size != sizeof id.bytes || record.count > UINT32_MAX ||
            record.compile_us > UINT32_MAX)
            continue;
        memcpy(id.bytes, record.id.data, sizeof id.bytes);
        struct entry *entry = memory_cache_find_id(&server->memory, &id);
        if (entry && entry_is_held_by(entry, connection->user)) /* a client may name any id */
            memory_cache_keep(&server->memory, entry);
        else
            entry = NULL;
        server->statistics.repeats += record.count;
        count_hits(connection, entry, record.count, record.compile_us);
    }
}
