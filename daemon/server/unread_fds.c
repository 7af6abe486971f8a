#include "daemon/server/unread_fds.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "util/io.h"

/* The kernel charges a socket more than this for each message that it holds. */
enum { LEAST_MESSAGE_BYTES = 256, RECOUNT_MS = 250 };

struct unread_fds {
    struct list node;
    struct fd_tracker *office;
    struct quota *quota;
    int socket; /* the connection's; once that has ended, a copy */
    bool is_abandoned;
    size_t count, queued;
};

static void set_count(struct unread_fds *unread_fds, size_t count) {
    unread_fds->quota->descriptors.used += count - unread_fds->count;
    unread_fds->count = count;
    if (count == 0)
        list_remove(&unread_fds->node);
}

static void recount(struct unread_fds *unread_fds) {
    int unread_bytes = 0;
    if (unread_fds->count > 0)
        ioctl(unread_fds->socket, SIOCOUTQ, &unread_bytes);
    size_t most =
        unread_bytes > 0 ? (size_t)unread_bytes / LEAST_MESSAGE_BYTES + unread_fds->queued : 0;
    if (most < unread_fds->count)
        set_count(unread_fds, most);
}

static void release(struct unread_fds *unread_fds) {
    set_count(unread_fds, 0);
    if (unread_fds->is_abandoned)
        fd_close(&unread_fds->socket);
    quota_leave(unread_fds->quota);
    free(unread_fds);
}

static void recount_all(void *owner) {
    struct fd_tracker *office = owner;
    for (struct list *item = office->outstanding.next, *next; item != &office->outstanding;
         item = next) {
        struct unread_fds *unread_fds = CONTAINER_OF(item, struct unread_fds, node);
        next = item->next;
        recount(unread_fds);
        if (unread_fds->is_abandoned && unread_fds->count == 0)
            release(unread_fds);
    }
    if (!list_is_empty(&office->outstanding))
        timer_start(office->timer, RECOUNT_MS);
}

void fd_tracker_init(struct fd_tracker *office) {
    list_init(&office->outstanding);
    office->timer = timer_new(recount_all, office);
}

void fd_tracker_stop(struct fd_tracker *office) {
    for (struct list *item; (item = list_pop(&office->outstanding));)
        release(CONTAINER_OF(item, struct unread_fds, node));
    timer_free(office->timer);
}

struct unread_fds *unread_fds_new(struct fd_tracker *office, struct quota *quota, int socket) {
    struct unread_fds *unread_fds = must_alloc(sizeof *unread_fds);
    *unread_fds = (struct unread_fds){.office = office, .quota = quota, .socket = socket};
    list_init(&unread_fds->node);
    return unread_fds;
}

bool unread_fds_add(struct unread_fds *unread_fds, size_t queued) {
    struct fd_tracker *office = unread_fds->office;
    unread_fds->queued = queued;
    recount(unread_fds);
    /* A client that reads what it gets is never refused for its user's other clients. */
    if (unread_fds->count > 0 && !meter_has_room(&unread_fds->quota->descriptors, 1))
        return false;
    if (list_is_empty(&office->outstanding))
        timer_start(office->timer, RECOUNT_MS);
    if (unread_fds->count == 0)
        list_append(&office->outstanding, &unread_fds->node);
    unread_fds->queued++;
    set_count(unread_fds, unread_fds->count + 1);
    return true;
}

void unread_fds_abandon(struct unread_fds *unread_fds) {
    unread_fds->queued = 0;
    recount(unread_fds);
    int copy = unread_fds->count > 0 ? fcntl(unread_fds->socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy < 0) {
        release(unread_fds);
        return;
    }
    shutdown(copy, SHUT_RDWR);
    unread_fds->socket = copy;
    unread_fds->is_abandoned = true;
}
