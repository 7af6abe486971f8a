#include "daemon/scheduler/remote_lookup.h"

#include "daemon/base/process.h"
#include "util/io.h"

enum {
    /* Hosts whose headers all differ must not compile one after another. */
    MOST_WAITS = 3,
    SHORTEST_POLL_MS = 10,
    LONGEST_POLL_MS = 1000,
    /* A poll is this part of the wait so far, which bounds both the lateness and the server's load.
     */
    POLL_DIVISOR = 8,
    CHECK_PATIENCE_US = 4 * 1000 * 1000,
    MOST_DOUBLINGS = 8,
};

static void on_answer(void *owner, struct remote_answer *answer);

static void ask(struct remote_lookup *remote_lookup, enum query_kind kind) {
    remote_lookup->asked = kind;
    remote_lookup->asked_us = monotonic_us();
    remote_lookup->fetched_bytes = remote_lookup->remote->counts.fetched_bytes;
    remote_lookup->query = query_start(
        &remote_lookup->remote->queries, kind, remote_lookup->request,
        remote_lookup->has_name ? &remote_lookup->answer.name : NULL, on_answer, remote_lookup);
    timer_start(remote_lookup->timer, remote_lookup->budget_us / 1000);
}

static void ask_afresh(struct remote_lookup *remote_lookup, enum query_kind kind) {
    remote_lookup->budget_us = remote_lookup->remote->config->timeout_ms * 1000ULL;
    remote_lookup->claiming_us = remote_lookup->remote->claiming_us;
    ask(remote_lookup, kind);
}

static void settle(struct remote_lookup *remote_lookup) {
    remote_lookup->is_open = false;
    remote_lookup->remote->counts.misses++;
}

static void go_ahead(struct remote_lookup *remote_lookup) {
    settle(remote_lookup);
    remote_lookup->events->cleared(remote_lookup);
}

static void wait_a_while(struct remote_lookup *remote_lookup) {
    uint64_t pause_ms = (monotonic_us() - remote_lookup->waiting_since_us) / 1000 / POLL_DIVISOR;
    pause_ms = pause_ms < SHORTEST_POLL_MS ? SHORTEST_POLL_MS : pause_ms;
    timer_start(remote_lookup->timer, pause_ms < LONGEST_POLL_MS ? pause_ms : LONGEST_POLL_MS);
}

static void on_timer(void *owner) {
    struct remote_lookup *remote_lookup = owner;
    struct remote *remote = remote_lookup->remote;
    if (remote_lookup->query && (remote->queries.is_at_own_work ||
                                 remote->counts.fetched_bytes != remote_lookup->fetched_bytes)) {
        /* An entry that comes in spares a compile that this one would have waited for. */
        remote_lookup->fetched_bytes = remote->counts.fetched_bytes;
        timer_start(remote_lookup->timer, remote->config->timeout_ms);
    } else if (remote_lookup->query) {
        query_cancel(remote_lookup->query);
        remote_lookup->query = NULL;
        remote_note_timeout(remote);
        go_ahead(remote_lookup);
    } else if (monotonic_us() - remote_lookup->waiting_since_us > remote_lookup->patience_us) {
        go_ahead(remote_lookup);
    } else {
        ask_afresh(remote_lookup, QUERY_PEEK);
    }
}

static void decide_by_lease(struct remote_lookup *remote_lookup) {
    if (remote_lookup->answer.lease_state == LEASE_IS_THEIRS && remote_lookup->waits < MOST_WAITS) {
        remote_lookup->remote->counts.waits++;
        if (remote_lookup->waits++ == 0)
            remote_lookup->waiting_since_us = monotonic_us();
        wait_a_while(remote_lookup);
        remote_lookup->events->blocked(remote_lookup);
    } else if (remote_lookup->answer.lease_state == LEASE_IS_FREE &&
               !remote_lookup->remote->config->is_read_only) {
        remote_lookup->events->cleared(remote_lookup);
    } else {
        go_ahead(remote_lookup);
    }
}

static void on_checked(void *owner, enum verdict verdict);

static void accept_candidate(struct remote_lookup *remote_lookup) {
    struct entry *entry = remote_lookup->candidate;
    remote_lookup->candidate = NULL;
    remote_lookup->is_open = false;
    remote_lookup->remote->counts.hits++;
    remote_lookup->events->found(remote_lookup, entry);
}

static void try_candidates(struct remote_lookup *remote_lookup) {
    const struct waiter *waiter = first_waiter(remote_lookup->waiters);
    bool knows_paths = remote_lookup->request->is_lent || user_is_privileged(waiter->user);
    for (entry_unref(remote_lookup->candidate);
         (remote_lookup->candidate = entries_pop(&remote_lookup->answer.entries));
         entry_unref(remote_lookup->candidate)) {
        remote_lookup->checking_since_us = monotonic_us();
        enum verdict verdict = file_view_check(waiter->view, remote_lookup->candidate->manifest,
                                               knows_paths, on_checked, remote_lookup);
        if (verdict == VERDICT_HOLDS)
            accept_candidate(remote_lookup);
        if (verdict != VERDICT_DIFFERS)
            return;
    }
    decide_by_lease(remote_lookup);
}

static void on_checked(void *owner, enum verdict verdict) {
    if (verdict == VERDICT_HOLDS)
        accept_candidate(owner);
    else
        try_candidates(owner);
}

static void take_answer(struct remote_lookup *remote_lookup, struct remote_answer *answer) {
    /* A value that was rejected comes again with the next answer. */
    if (answer->rejected > remote_lookup->rejected) {
        remote_lookup->remote->counts.rejected += answer->rejected - remote_lookup->rejected;
        remote_lookup->rejected = answer->rejected;
    }
    entries_free(&remote_lookup->answer.entries);
    remote_lookup->answer = *answer;
    remote_lookup->has_name = true;
    answer->entries = (struct entries){0};
    answer->lease = NULL;
}

static void on_answer(void *owner, struct remote_answer *answer) {
    struct remote_lookup *remote_lookup = owner;
    uint64_t spent_us = monotonic_us() - remote_lookup->asked_us;
    remote_lookup->budget_us -=
        spent_us < remote_lookup->budget_us ? spent_us : remote_lookup->budget_us;
    remote_lookup->remote->claiming_us += remote_lookup->asked == QUERY_CLAIM ? spent_us : 0;
    remote_lookup->query = NULL;
    timer_stop(remote_lookup->timer);
    if (answer->has_failed) {
        go_ahead(remote_lookup);
    } else if (remote_lookup->asked != QUERY_PEEK) {
        take_answer(remote_lookup, answer);
        try_candidates(remote_lookup);
    } else if (strcmp(answer->holder.text, remote_lookup->answer.holder.text) == 0) {
        wait_a_while(remote_lookup);
    } else {
        ask_afresh(remote_lookup, QUERY_LOOK);
    }
}

bool remote_lookup_start(struct remote_lookup *remote_lookup, struct remote *remote,
                         struct request *request, const struct list *waiters, uint64_t patience_us,
                         const struct remote_lookup_events *events) {
    if (!remote_takes(remote, request))
        return false;
    *remote_lookup = (struct remote_lookup){.remote = remote,
                                            .request = request,
                                            .waiters = waiters,
                                            .events = events,
                                            .patience_us = patience_us};
    if (remote->state == REMOTE_DOWN)
        return false;
    remote_lookup->is_open = true;
    remote_lookup->timer = timer_new(on_timer, remote_lookup);
    ask_afresh(remote_lookup, QUERY_LOOK);
    return true;
}

/* The claims of the flights before it have delayed it too. With little time left it does without.
 */
bool remote_lookup_claim(struct remote_lookup *remote_lookup, unsigned slot_count) {
    if (!remote_lookup->is_open)
        return false;
    const struct remote *remote = remote_lookup->remote;
    uint64_t delay_us = (remote->claiming_us - remote_lookup->claiming_us) / slot_count;
    if (remote->state == REMOTE_DOWN ||
        delay_us + remote->config->timeout_ms * 1000ULL / 4 > remote_lookup->budget_us) {
        settle(remote_lookup);
        return false;
    }
    remote_lookup->budget_us -= delay_us;
    ask(remote_lookup, QUERY_CLAIM);
    return true;
}

bool remote_lookup_is_stalled(const struct remote_lookup *remote_lookup) {
    if (!remote_lookup->candidate)
        return false;
    unsigned stalls = first_waiter(remote_lookup->waiters)->stalls;
    return monotonic_us() - remote_lookup->checking_since_us >
           (uint64_t)CHECK_PATIENCE_US << (stalls < MOST_DOUBLINGS ? stalls : MOST_DOUBLINGS);
}

void remote_lookup_step_aside(struct remote_lookup *remote_lookup) {
    lease_release(remote_lookup->answer.lease, false);
    remote_lookup->answer.lease = NULL;
}

void remote_lookup_share(struct remote_lookup *remote_lookup, struct entry *outcome) {
    struct lease *lease = remote_lookup->answer.lease;
    remote_lookup->answer.lease = NULL;
    if (remote_lookup->remote && !remote_lookup->remote->config->is_read_only &&
        outcome->kind == ENTRY_MODULE)
        uploads_add(&remote_lookup->remote->uploads, outcome, remote_lookup->request->place_count,
                    lease, remote_lookup->rejected > 0);
    else
        lease_release(lease,
                      outcome->kind == ENTRY_FAILURE || outcome->kind == ENTRY_COMPILE_ERROR);
}

void remote_lookup_end(struct remote_lookup *remote_lookup) {
    query_cancel(remote_lookup->query);
    timer_free(remote_lookup->timer);
    remote_lookup_step_aside(remote_lookup);
    entries_free(&remote_lookup->answer.entries);
    entry_unref(remote_lookup->candidate);
    *remote_lookup = (struct remote_lookup){0};
}
