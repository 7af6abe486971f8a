#include "daemon/server/parcels.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "proto/io.h"

/* The kernel charges a socket more than this for each message that it holds. */
enum { LEAST_MESSAGE_BYTES = 256, RECOUNT_MS = 250 };

struct parcels {
    struct list node;
    struct parcel_office *office;
    struct quota *quota;
    int socket; /* the connection's; once that has ended, a copy */
    bool is_abandoned;
    size_t count, queued;
};

static void set_count(struct parcels *parcels, size_t count) {
    parcels->quota->descriptors.used += count - parcels->count;
    parcels->count = count;
    if (count == 0)
        list_remove(&parcels->node);
}

static void recount(struct parcels *parcels) {
    int unread_bytes = 0;
    if (parcels->count > 0)
        ioctl(parcels->socket, SIOCOUTQ, &unread_bytes);
    size_t most =
        unread_bytes > 0 ? (size_t)unread_bytes / LEAST_MESSAGE_BYTES + parcels->queued : 0;
    if (most < parcels->count)
        set_count(parcels, most);
}

static void release(struct parcels *parcels) {
    set_count(parcels, 0);
    if (parcels->is_abandoned)
        fd_close(&parcels->socket);
    quota_leave(parcels->quota);
    free(parcels);
}

static void recount_all(void *owner) {
    struct parcel_office *office = owner;
    for (struct list *item = office->outstanding.next, *next; item != &office->outstanding;
         item = next) {
        struct parcels *parcels = CONTAINER_OF(item, struct parcels, node);
        next = item->next;
        recount(parcels);
        if (parcels->is_abandoned && parcels->count == 0)
            release(parcels);
    }
    if (!list_is_empty(&office->outstanding))
        timer_start(office->timer, RECOUNT_MS);
}

void parcel_office_init(struct parcel_office *office) {
    list_init(&office->outstanding);
    office->timer = timer_new(recount_all, office);
}

void parcel_office_stop(struct parcel_office *office) {
    for (struct list *item; (item = list_pop(&office->outstanding));)
        release(CONTAINER_OF(item, struct parcels, node));
    timer_free(office->timer);
}

struct parcels *parcels_new(struct parcel_office *office, struct quota *quota, int socket) {
    struct parcels *parcels = must_alloc(sizeof *parcels);
    *parcels = (struct parcels){.office = office, .quota = quota, .socket = socket};
    list_init(&parcels->node);
    return parcels;
}

bool parcels_add(struct parcels *parcels, size_t queued) {
    struct parcel_office *office = parcels->office;
    parcels->queued = queued;
    recount(parcels);
    /* A client that reads what it gets is never refused for its user's other clients. */
    if (parcels->count > 0 && !meter_has_room(&parcels->quota->descriptors, 1))
        return false;
    if (list_is_empty(&office->outstanding))
        timer_start(office->timer, RECOUNT_MS);
    if (parcels->count == 0)
        list_append(&office->outstanding, &parcels->node);
    parcels->queued++;
    set_count(parcels, parcels->count + 1);
    return true;
}

void parcels_abandon(struct parcels *parcels) {
    parcels->queued = 0;
    recount(parcels);
    int copy = parcels->count > 0 ? fcntl(parcels->socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0) {
        release(parcels);
        return;
    }
    shutdown(copy, SHUT_RDWR);
    parcels->socket = copy;
    parcels->is_abandoned = true;
}
