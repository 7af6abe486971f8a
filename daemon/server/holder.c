#include "daemon/server/holder.h"

#include "util/io.h"

struct holder {
    struct lease_holder base;
    struct server *server;
    struct quota *quota;
    uint64_t started_us;
};

static void count_end(struct lease_holder *base, const struct not_cached_message *declined) {
    struct holder *holder = CONTAINER_OF(base, struct holder, base);
    statistics_count(&holder->server->statistics,
                     declined && declined->has_failed ? OUTCOME_FAILED : ORIGIN_COMPILED,
                     monotonic_us() - holder->started_us);
    if (declined && !declined->has_failed)
        statistics_count_not_cached(&holder->server->statistics, base->user, declined);
}

static void release(struct lease_holder *base) {
    struct holder *holder = CONTAINER_OF(base, struct holder, base);
    holder->server->last_call_ms = uv_now(uv_default_loop());
    quota_leave(holder->quota);
    free(holder);
}

/* The lease's socket counts as one of the user's connections. */
struct lease_holder *holder_new(const struct connection *connection, uint64_t started_us) {
    struct server *server = connection->server;
    struct quota *quota = quota_enter(&server->quotas, server->settings, connection->user);
    struct holder *holder = must_alloc(sizeof *holder);
    *holder =
        (struct holder){{connection->user, connection->pid, &quota->bytes, count_end, release},
                        server,
                        quota,
                        started_us};
    return &holder->base;
}
