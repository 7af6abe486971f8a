#include "daemon/server/repeats.h"

#include <errno.h>
#include <sodium.h>
#include <sys/epoll.h>

#include "daemon/server/connection.h"

/* Random, as a client's modules outlive the daemon. */
static void begin_epoch(struct repeats *repeats) {
    randombytes_buf(&repeats->epoch, sizeof repeats->epoch);
    repeats->epoch |= 1;
}

void repeats_init(struct repeats *repeats) {
    begin_epoch(repeats);
    list_init(&repeats->granted);
}

void repeats_revoke(void *server) {
    struct repeats *repeats = &((struct server *)server)->repeats;
    begin_epoch(repeats);
    for (struct list *item; (item = list_pop(&repeats->granted));) {
        struct connection *connection = CONTAINER_OF(item, struct connection, granted);
        endpoint_send(connection->endpoint, MESSAGE_REVOKE, connection->invalidation_id,
                      &empty_schema, NULL, -1);
    }
}

void repeats_send_invalidation_fd(struct connection *connection, uint32_t id) {
    struct quota *quota = connection->quota;
    if (connection->invalidation_id != 0 || connection->server->settings->memory_cache == 0)
        return;
    if (quota->invalidation_fd < 0)
        quota->invalidation_fd = epoll_create1(EPOLL_CLOEXEC);
    if (quota->invalidation_fd < 0)
        return;
    connection->invalidation_id = id;
    connection_send(connection, MESSAGE_INVALIDATION_FD, id, &empty_schema, NULL,
                    quota->invalidation_fd);
}

static bool rings_for(int invalidation_fd, int watch) {
    return epoll_ctl(invalidation_fd, EPOLL_CTL_ADD, watch,
                     &(struct epoll_event){.events = EPOLLIN}) == 0 ||
           errno == EEXIST;
}

uint64_t repeats_grant(struct connection *connection) {
    struct server *server = connection->server;
    struct quota *quota = connection->quota;
    const struct watch *watch = &server->toolchains.current->watch;
    if (connection->invalidation_id == 0 || watch->is_partial || watch->anchor < 0)
        return 0;
    if (quota->invalidation_epoch != server->repeats.epoch &&
        !(rings_for(quota->invalidation_fd, watch->fd) &&
          rings_for(quota->invalidation_fd, store_watch_fd(server->store))))
        return 0;
    quota->invalidation_epoch = server->repeats.epoch;
    if (list_is_empty(&connection->granted))
        list_append(&server->repeats.granted, &connection->granted);
    return server->repeats.epoch;
}

void repeats_count(struct connection *connection, struct span records) {
    struct server *server = connection->server;
    struct entry_id id;
    for (struct repeat_record record; wire_list_next_message(&records, &repeat_schema, &record);) {
        if (record.id.size != sizeof id.bytes || record.count > UINT32_MAX ||
            record.compile_us > UINT32_MAX)
            continue;
        memcpy(id.bytes, record.id.data, sizeof id.bytes);
        server->statistics.repeats += record.count;
        server->statistics.saved_us += record.count * record.compile_us;
        struct entry *entry = memory_cache_find_id(&server->memory, &id);
        if (entry && entry_is_held_by(entry, connection->user)) {
            memory_cache_keep(&server->memory, entry);
            store_note_use(server->store, entry, connection->user, record.count);
        }
    }
}
