#include "daemon/server/repeats.h"

#include <errno.h>
#include <sodium.h>
#include <sys/epoll.h>

enum { MOST_BYTES = 4 << 20, LARGEST_PAYLOAD = 64 << 10 };

struct remembered_entry {
    uint64_t epoch;
    struct entry_id id;
};

/* The number is random, because a client's modules outlive the daemon. It is never 0. */
static void begin_epoch(struct repeats *repeats) {
    randombytes_buf(&repeats->epoch, sizeof repeats->epoch);
    repeats->epoch |= 1;
}

void repeats_init(struct repeats *repeats, struct toolchain_manager *toolchains,
                  struct memory_cache *memory) {
    *repeats = (struct repeats){.toolchains = toolchains, .memory = memory};
    begin_epoch(repeats);
    list_init(&repeats->clients);
    lru_init(&repeats->by_message, MOST_BYTES);
}

void repeats_free(struct repeats *repeats) {
    lru_clear(&repeats->by_message);
}

void repeats_revoke(void *owner) {
    struct repeats *repeats = owner;
    begin_epoch(repeats);
    for (struct list *item; (item = list_pop(&repeats->clients));) {
        struct repeat_client *client = CONTAINER_OF(item, struct repeat_client, node);
        endpoint_send(client->endpoint, MESSAGE_REVOKE, client->revoke_id, &empty_schema, NULL, -1);
    }
}

int repeats_subscribe(const struct repeats *repeats, struct repeat_client *client, uint32_t id) {
    struct quota *quota = client->quota;
    if (client->revoke_id != 0 || repeats->memory->max_bytes == 0)
        return -1;
    if (quota->invalidation_fd < 0)
        quota->invalidation_fd = epoll_create1(EPOLL_CLOEXEC);
    if (quota->invalidation_fd >= 0)
        client->revoke_id = id;
    return quota->invalidation_fd;
}

static bool add_watch(int epoll, int watch) {
    return epoll_ctl(epoll, EPOLL_CTL_ADD, watch, &(struct epoll_event){.events = EPOLLIN}) == 0 ||
           errno == EEXIST;
}

uint64_t repeats_grant(struct repeats *repeats, struct repeat_client *client) {
    struct quota *quota = client->quota;
    const struct watch *watch = &repeats->toolchains->current->watch;
    if (client->revoke_id == 0 || watch->is_partial || watch->anchor < 0)
        return 0;
    if (quota->invalidation_epoch != repeats->epoch &&
        !(add_watch(quota->invalidation_fd, watch->fd) &&
          add_watch(quota->invalidation_fd, store_watch_fd(repeats->store))))
        return 0;
    quota->invalidation_epoch = repeats->epoch;
    if (list_is_empty(&client->node))
        list_append(&repeats->clients, &client->node);
    return repeats->epoch;
}

void repeats_remember(struct repeats *repeats, struct span payload, const struct request *request,
                      const struct entry *entry) {
    if (entry->stored_manifest.size > 0 || payload.size > LARGEST_PAYLOAD ||
        request->notes.size > 0 || request->wants_upload || request->is_unit)
        return;
    struct remembered_entry value = {repeats->epoch, entry->id};
    lru_put(&repeats->by_message, payload, span_of(&value, sizeof value));
}

struct entry *repeats_find(struct repeats *repeats, struct span payload) {
    const char *found =
        payload.size <= LARGEST_PAYLOAD ? lru_find(&repeats->by_message, payload).data : NULL;
    /* These two calls notice any change that has happened, and so end the epoch. */
    if (!found || !toolchain_manager_current_for_requests(repeats->toolchains))
        return NULL;
    store_sync_memory_for_requests(repeats->store);
    const struct remembered_entry *value = (const struct remembered_entry *)found;
    return value->epoch == repeats->epoch ? memory_cache_find_id(repeats->memory, &value->id)
                                          : NULL;
}
