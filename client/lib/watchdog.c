#include "client/lib/watchdog.h"

#include <errno.h>

#include "client/lib/base/deadline.h"

/* The drop-in can fall back on the real compiler, and so gives up sooner. */
enum { PERIOD_MS = 4000, PERIODS = 6, DROPIN_PERIODS = 2 };

/* One command may make many calls. After one has timed out, the next ones wait only briefly. */
enum { RECHECK_PERIOD_MS = 250, RECHECK_PERIODS = 2 };

static unsigned usual_periods(const kcache_client *client) {
    return client->is_dropin ? DROPIN_PERIODS : PERIODS;
}

static bool has_just_timed_out(const kcache_client *client) {
    uint64_t until = atomic_load_explicit(&client->timed_out_until, memory_order_relaxed);
    return until != 0 && !client->is_dropin && monotonic_us() < until;
}

static uint64_t next_period_end(const kcache_client *client) {
    return deadline_in(has_just_timed_out(client) ? RECHECK_PERIOD_MS : PERIOD_MS);
}

struct watchdog watchdog_begin(kcache_client *client) {
    return (struct watchdog){.client = client, .period_ends = next_period_end(client)};
}

void watchdog_reset(struct watchdog *watchdog) {
    if (atomic_load_explicit(&watchdog->client->timed_out_until, memory_order_relaxed) != 0)
        watchdog->client->timed_out_until = 0;
    *watchdog = watchdog_begin(watchdog->client);
}

int watchdog_end_period(struct watchdog *watchdog, struct channel *daemon) {
    kcache_client *client = watchdog->client;
    unsigned most_periods = has_just_timed_out(client) ? RECHECK_PERIODS : usual_periods(client);
    if (++watchdog->periods >= most_periods) {
        client->timed_out_until = deadline_in(PERIOD_MS);
        return -ETIME;
    }
    watchdog->period_ends = next_period_end(client);
    if (watchdog->periods > 1) /* the ping is already on its way */
        return 0;
    return channel_queue(daemon, MESSAGE_IDENTIFY, OUT_OF_BAND_ID, &empty_schema, NULL, -1);
}

kcache_error *watchdog_error(const kcache_client *client) {
    return error_new(KCACHE_ERROR_TIMEOUT,
                     "the daemon%s%s has not answered for %u s; see whether it is stopped, and "
                     "continue or restart it",
                     client->socket_path ? " at " : "", span_text(client->socket_path).data,
                     usual_periods(client) * PERIOD_MS / 1000);
}
