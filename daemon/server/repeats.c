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
        link_send(connection->link, MESSAGE_REVOKE, connection->bell_id, &empty_schema, NULL, -1);
    }
}

void repeats_send_bell(struct connection *connection, uint32_t id) {
    struct quota *quota = connection->quota;
    if (connection->bell_id != 0 || connection->server->settings->memory_cache == 0)
        return;
    if (quota->bell < 0)
        quota->bell = epoll_create1(EPOLL_CLOEXEC);
    if (quota->bell < 0)
        return;
    connection->bell_id = id;
    connection_send(connection, MESSAGE_BELL, id, &empty_schema, NULL, quota->bell);
}

static bool rings_for(int bell, int watch) {
    return epoll_ctl(bell, EPOLL_CTL_ADD, watch, &(struct epoll_event){.events = EPOLLIN}) == 0 ||
           errno == EEXIST;
}

uint64_t repeats_grant(struct connection *connection) {
    struct server *server = connection->server;
    struct quota *quota = connection->quota;
    const struct watch *watch = &server->keeper.current->watch;
    if (connection->bell_id == 0 || watch->is_partial || watch->anchor < 0)
        return 0;
    if (quota->bell_epoch != server->repeats.epoch &&
        !(rings_for(quota->bell, watch->fd) &&
          rings_for(quota->bell, store_watch_fd(server->store))))
        return 0;
    quota->bell_epoch = server->repeats.epoch;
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
        struct entry *entry = memory_find_id(&server->memory, &id);
        if (entry && entry_is_held_by(entry, connection->user)) {
            memory_keep(&server->memory, entry);
            store_note_use(server->store, entry, connection->user, record.count);
        }
    }
}
