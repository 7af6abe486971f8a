#include "daemon/scheduler/remote_lookup.h"

#include "daemon/base/process.h"
#include "util/io.h"

enum {
    /* Without this limit, hosts whose headers all differ would compile one after another. */
    MOST_WAITS = 3,
    SHORTEST_POLL_MS = 10,
    LONGEST_POLL_MS = 1000,
    /* A pause is this fraction of the wait so far, which bounds both lateness and server load. */
    POLL_DIVISOR = 8,
    FIRST_CHECK_LIMIT_US = 4 * 1000 * 1000,
    MOST_DOUBLINGS = 8,
};

static void on_answer(void *owner, struct remote_answer *answer);

static void ask(struct remote_lookup *lookup, enum remote_query_kind kind) {
    lookup->asked = kind;
    lookup->asked_us = monotonic_us();
    lookup->fetched_bytes = lookup->remote->counts.fetched_bytes;
    lookup->query =
        remote_query_start(lookup->remote, kind, lookup->request,
                           lookup->has_name ? &lookup->answer.name : NULL, on_answer, lookup);
    timer_start(lookup->timer, lookup->budget_us / 1000);
}

static void ask_with_new_budget(struct remote_lookup *lookup, enum remote_query_kind kind) {
    lookup->budget_us = lookup->remote->config->timeout_ms * 1000ULL;
    lookup->claiming_us = lookup->remote->claiming_us;
    ask(lookup, kind);
}

static void close_as_miss(struct remote_lookup *lookup) {
    lookup->is_open = false;
    lookup->remote->counts.misses++;
}

static void report_miss(struct remote_lookup *lookup) {
    close_as_miss(lookup);
    lookup->events->on_miss(lookup);
}

static void poll_later(struct remote_lookup *lookup) {
    uint64_t pause_ms = (monotonic_us() - lookup->waiting_since_us) / 1000 / POLL_DIVISOR;
    pause_ms = pause_ms < SHORTEST_POLL_MS ? SHORTEST_POLL_MS : pause_ms;
    timer_start(lookup->timer, pause_ms < LONGEST_POLL_MS ? pause_ms : LONGEST_POLL_MS);
}

static void on_timer(void *owner) {
    struct remote_lookup *lookup = owner;
    struct remote *remote = lookup->remote;
    if (lookup->query &&
        (remote->queries.is_computing || remote->counts.fetched_bytes != lookup->fetched_bytes)) {
        /* The server is not at fault: the query is behind this daemon's own work, or behind other
         * entries that are arriving. Each spares a compile that this flight would queue behind. */
        lookup->fetched_bytes = remote->counts.fetched_bytes;
        timer_start(lookup->timer, remote->config->timeout_ms);
    } else if (lookup->query) {
        remote_query_cancel(lookup->query);
        lookup->query = NULL;
        remote_note_timeout(remote);
        report_miss(lookup);
    } else if (monotonic_us() - lookup->waiting_since_us > lookup->longest_wait_us) {
        report_miss(lookup);
    } else {
        ask_with_new_budget(lookup, QUERY_POLL);
    }
}

/* No entry holds. If the lock is free the lookup stays open, so that the flight will claim it. */
static void decide_by_fleet_lock(struct remote_lookup *lookup) {
    if (lookup->answer.lock_state == FLEET_LOCK_THEIRS && lookup->waits < MOST_WAITS) {
        lookup->remote->counts.waits++;
        if (lookup->waits++ == 0)
            lookup->waiting_since_us = monotonic_us();
        poll_later(lookup);
        lookup->events->on_locked(lookup);
    } else if (lookup->answer.lock_state == FLEET_LOCK_FREE &&
               !lookup->remote->config->is_read_only) {
        lookup->events->on_miss(lookup);
    } else {
        report_miss(lookup);
    }
}

static bool advance(struct candidate_search *search) {
    struct remote_lookup *lookup = CONTAINER_OF(search, struct remote_lookup, search);
    entry_unref(lookup->candidate);
    lookup->candidate = entries_pop(&lookup->answer.entries);
    return lookup->candidate != NULL;
}

static enum verdict check(struct candidate_search *search) {
    struct remote_lookup *lookup = CONTAINER_OF(search, struct remote_lookup, search);
    const struct waiter *waiter = first_waiter(lookup->waiters);
    bool knows_paths = lookup->request->kind->is_lent || user_is_privileged(waiter->user);
    lookup->checking_since_us = monotonic_us();
    return file_view_check(waiter->view, lookup->candidate->manifest, knows_paths,
                           candidate_search_resume, search);
}

static void report_hit(struct remote_lookup *lookup, struct entry *entry) {
    entry_unref(lookup->candidate);
    lookup->candidate = NULL;
    lookup->is_open = false;
    lookup->remote->counts.hits++;
    lookup->events->on_hit(lookup, entry);
}

static void on_downloaded(void *owner, struct entry *entry) {
    struct remote_lookup *lookup = owner;
    lookup->download = NULL;
    if (entry)
        report_hit(lookup, entry);
    else
        candidate_search_resume(&lookup->search, VERDICT_DIFFERS);
}

static void on_search_ended(struct candidate_search *search, enum verdict verdict) {
    struct remote_lookup *lookup = CONTAINER_OF(search, struct remote_lookup, search);
    if (verdict != VERDICT_HOLDS)
        decide_by_fleet_lock(lookup);
    else if (lookup->candidate->kind == ENTRY_STUB)
        lookup->download = download_start(lookup->remote, lookup->candidate, lookup->answer.name,
                                          on_downloaded, lookup);
    else
        report_hit(lookup, entry_ref(lookup->candidate));
}

static void take_answer(struct remote_lookup *lookup, struct remote_answer *answer) {
    /* A rejected value comes again with each answer, and must be counted only once. */
    if (answer->rejected > lookup->rejected) {
        lookup->remote->counts.rejected += answer->rejected - lookup->rejected;
        lookup->rejected = answer->rejected;
    }
    entries_free(&lookup->answer.entries);
    lookup->answer = *answer;
    lookup->has_name = true;
    answer->entries = (struct entries){0};
    answer->lock = NULL;
}

static void on_answer(void *owner, struct remote_answer *answer) {
    struct remote_lookup *lookup = owner;
    uint64_t spent_us = monotonic_us() - lookup->asked_us;
    lookup->budget_us -= spent_us < lookup->budget_us ? spent_us : lookup->budget_us;
    if (lookup->asked == QUERY_CLAIM && !lookup->request->kind->is_callers)
        lookup->remote->claiming_us += spent_us;
    lookup->query = NULL;
    timer_stop(lookup->timer);
    if (answer->has_failed) {
        report_miss(lookup);
    } else if (lookup->asked != QUERY_POLL) {
        take_answer(lookup, answer);
        candidate_search_resume(&lookup->search, VERDICT_DIFFERS);
    } else if (strcmp(answer->holder.text, lookup->answer.holder.text) == 0) {
        poll_later(lookup);
    } else {
        ask_with_new_budget(lookup, QUERY_FETCH);
    }
}

bool remote_lookup_start(struct remote_lookup *lookup, struct remote *remote,
                         struct request *request, const struct list *waiters,
                         uint64_t longest_wait_us, const struct remote_lookup_events *events) {
    if (!remote_takes(remote, request))
        return false;
    *lookup = (struct remote_lookup){.remote = remote,
                                     .request = request,
                                     .waiters = waiters,
                                     .events = events,
                                     .search = {advance, check, on_search_ended},
                                     .longest_wait_us = longest_wait_us};
    if (remote->state == REMOTE_DOWN)
        return false;
    lookup->is_open = true;
    lookup->timer = timer_new(on_timer, lookup);
    ask_with_new_budget(lookup, QUERY_FETCH);
    return true;
}

/* The claims of earlier flights kept slots idle and so delayed this flight, which counts against
 * its time-out. With under a quarter of the time-out left, it compiles without the lock. */
bool remote_lookup_claim(struct remote_lookup *lookup, unsigned slot_count) {
    if (!lookup->is_open)
        return false;
    const struct remote *remote = lookup->remote;
    uint64_t delay_us = lookup->request->kind->is_callers
                            ? 0
                            : (remote->claiming_us - lookup->claiming_us) / slot_count;
    if (remote->state == REMOTE_DOWN ||
        delay_us + remote->config->timeout_ms * 1000ULL / 4 > lookup->budget_us) {
        close_as_miss(lookup);
        return false;
    }
    lookup->budget_us -= delay_us;
    ask(lookup, QUERY_CLAIM);
    return true;
}

bool remote_lookup_is_stalled(const struct remote_lookup *lookup) {
    return lookup->candidate && !lookup->download &&
           monotonic_us() - lookup->checking_since_us >
               waiter_time_limit_us(first_waiter(lookup->waiters), FIRST_CHECK_LIMIT_US,
                                    MOST_DOUBLINGS);
}

void remote_lookup_release_lock(struct remote_lookup *lookup) {
    fleet_lock_release(lookup->answer.lock, false);
    lookup->answer.lock = NULL;
}

void remote_lookup_waive(struct remote_lookup *lookup) {
    fleet_lock_release(lookup->answer.lock, true);
    lookup->answer.lock = NULL;
}

void remote_lookup_publish(struct remote_lookup *lookup, struct entry *outcome) {
    struct fleet_lock *lock = lookup->answer.lock;
    lookup->answer.lock = NULL;
    if (lookup->remote && !lookup->remote->config->is_read_only && outcome->kind == ENTRY_MODULE)
        remote_upload(lookup->remote, outcome, lookup->request->toolkit_dir_count, lock,
                      lookup->rejected > 0);
    else
        fleet_lock_release(lock,
                           outcome->kind == ENTRY_FAILURE || outcome->kind == ENTRY_COMPILE_ERROR);
}

void remote_lookup_end(struct remote_lookup *lookup) {
    remote_query_cancel(lookup->query);
    download_cancel(lookup->download);
    timer_free(lookup->timer);
    remote_lookup_release_lock(lookup);
    entries_free(&lookup->answer.entries);
    entry_unref(lookup->candidate);
    *lookup = (struct remote_lookup){0};
}
