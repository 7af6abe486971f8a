#include "client/lib/silence.h"

#include <errno.h>

#include "client/lib/base/deadline.h"
#include "client/lib/revalidation.h"

/* A guest has another way to compile, and so gives up sooner. */
enum { PERIOD_MS = 4000, PERIODS = 6, GUEST_PERIODS = 2 };

/* One command may make many calls. Once one has waited in vain, the others only ask again. */
enum { RECHECK_PERIOD_MS = 250, RECHECK_PERIODS = 2 };

static unsigned usual_periods(const kcache_client *client) {
    return client->is_guest ? GUEST_PERIODS : PERIODS;
}

static bool was_just_silent(const kcache_client *client) {
    uint64_t until = atomic_load_explicit(&client->is_silent_until, memory_order_relaxed);
    return until != 0 && !client->is_guest && monotonic_us() < until;
}

static void begin_period(struct silence *silence) {
    silence->period_ends =
        deadline_in(was_just_silent(silence->client) ? RECHECK_PERIOD_MS : PERIOD_MS);
}

struct silence silence_begin(kcache_client *client) {
    struct silence silence = {.client = client};
    begin_period(&silence);
    return silence;
}

void silence_note_life(struct silence *silence) {
    if (atomic_load_explicit(&silence->client->is_silent_until, memory_order_relaxed) != 0)
        silence->client->is_silent_until = 0;
    *silence = silence_begin(silence->client);
}

int silence_end_period(struct silence *silence, struct channel *daemon) {
    kcache_client *client = silence->client;
    if (++silence->periods >= (was_just_silent(client) ? RECHECK_PERIODS : usual_periods(client))) {
        client->is_silent_until = deadline_in(PERIOD_MS);
        return -ETIME;
    }
    begin_period(silence);
    return silence->periods > 1
               ? 0
               : channel_queue(daemon, MESSAGE_IDENTIFY, ASIDE_ID, &empty_schema, NULL, -1);
}

kcache_error *silence_error(const kcache_client *client) {
    return error_new(KCACHE_ERROR_TIMEOUT,
                     "the daemon%s%s has not answered for %u s; see whether it is stopped, and "
                     "continue or restart it",
                     client->socket_path ? " at " : "", span_text(client->socket_path).data,
                     usual_periods(client) * PERIOD_MS / 1000);
}
