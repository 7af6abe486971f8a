#include "daemon/build/visit.h"

#include "daemon/base/process.h"
#include "proto/io.h"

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

static void ask(struct visit *visit, enum query_kind kind) {
    visit->asked = kind;
    visit->asked_us = monotonic_us();
    visit->fetched_bytes = visit->remote->counts.fetched_bytes;
    visit->query = query_start(&visit->remote->queries, kind, visit->request,
                               visit->has_name ? &visit->answer.name : NULL, on_answer, visit);
    timer_start(visit->timer, visit->budget_us / 1000);
}

static void ask_afresh(struct visit *visit, enum query_kind kind) {
    visit->budget_us = visit->remote->config->timeout_ms * 1000ULL;
    visit->claiming_us = visit->remote->claiming_us;
    ask(visit, kind);
}

static void settle(struct visit *visit) {
    visit->is_open = false;
    visit->remote->counts.misses++;
}

static void go_ahead(struct visit *visit) {
    settle(visit);
    visit->events->cleared(visit);
}

static void wait_a_while(struct visit *visit) {
    uint64_t pause_ms = (monotonic_us() - visit->waiting_since_us) / 1000 / POLL_DIVISOR;
    pause_ms = pause_ms < SHORTEST_POLL_MS ? SHORTEST_POLL_MS : pause_ms;
    timer_start(visit->timer, pause_ms < LONGEST_POLL_MS ? pause_ms : LONGEST_POLL_MS);
}

static void on_timer(void *owner) {
    struct visit *visit = owner;
    struct remote *remote = visit->remote;
    if (visit->query &&
        (remote->queries.is_at_own_work || remote->counts.fetched_bytes != visit->fetched_bytes)) {
        /* An entry that comes in spares a compile that this one would have waited for. */
        visit->fetched_bytes = remote->counts.fetched_bytes;
        timer_start(visit->timer, remote->config->timeout_ms);
    } else if (visit->query) {
        query_cancel(visit->query);
        visit->query = NULL;
        remote_note_timeout(remote);
        go_ahead(visit);
    } else if (monotonic_us() - visit->waiting_since_us > visit->patience_us) {
        go_ahead(visit);
    } else {
        ask_afresh(visit, QUERY_PEEK);
    }
}

static void decide_by_lease(struct visit *visit) {
    if (visit->answer.lease_state == LEASE_IS_THEIRS && visit->waits < MOST_WAITS) {
        visit->remote->counts.waits++;
        if (visit->waits++ == 0)
            visit->waiting_since_us = monotonic_us();
        wait_a_while(visit);
        visit->events->blocked(visit);
    } else if (visit->answer.lease_state == LEASE_IS_FREE && !visit->remote->config->is_read_only) {
        visit->events->cleared(visit);
    } else {
        go_ahead(visit);
    }
}

static void on_checked(void *owner, enum verdict verdict);

static void accept_candidate(struct visit *visit) {
    struct entry *entry = visit->candidate;
    visit->candidate = NULL;
    visit->is_open = false;
    visit->remote->counts.hits++;
    visit->events->found(visit, entry);
}

static void try_candidates(struct visit *visit) {
    const struct rider *rider = first_rider(visit->riders);
    bool knows_paths = visit->request->is_lent || user_is_privileged(rider->user);
    for (entry_unref(visit->candidate); (visit->candidate = entries_pop(&visit->answer.entries));
         entry_unref(visit->candidate)) {
        visit->checking_since_us = monotonic_us();
        enum verdict verdict =
            view_check(rider->view, visit->candidate->manifest, knows_paths, on_checked, visit);
        if (verdict == VERDICT_HOLDS)
            accept_candidate(visit);
        if (verdict != VERDICT_DIFFERS)
            return;
    }
    decide_by_lease(visit);
}

static void on_checked(void *owner, enum verdict verdict) {
    if (verdict == VERDICT_HOLDS)
        accept_candidate(owner);
    else
        try_candidates(owner);
}

static void take_answer(struct visit *visit, struct remote_answer *answer) {
    /* A value that was rejected comes again with the next answer. */
    if (answer->rejected > visit->rejected) {
        visit->remote->counts.rejected += answer->rejected - visit->rejected;
        visit->rejected = answer->rejected;
    }
    entries_free(&visit->answer.entries);
    visit->answer = *answer;
    visit->has_name = true;
    answer->entries = (struct entries){0};
    answer->lease = NULL;
}

static void on_answer(void *owner, struct remote_answer *answer) {
    struct visit *visit = owner;
    uint64_t spent_us = monotonic_us() - visit->asked_us;
    visit->budget_us -= spent_us < visit->budget_us ? spent_us : visit->budget_us;
    visit->remote->claiming_us += visit->asked == QUERY_CLAIM ? spent_us : 0;
    visit->query = NULL;
    timer_stop(visit->timer);
    if (answer->has_failed) {
        go_ahead(visit);
    } else if (visit->asked != QUERY_PEEK) {
        take_answer(visit, answer);
        try_candidates(visit);
    } else if (strcmp(answer->holder.text, visit->answer.holder.text) == 0) {
        wait_a_while(visit);
    } else {
        ask_afresh(visit, QUERY_LOOK);
    }
}

bool visit_start(struct visit *visit, struct remote *remote, struct request *request,
                 const struct list *riders, uint64_t patience_us,
                 const struct visit_events *events) {
    if (!remote_takes(remote, request))
        return false;
    *visit = (struct visit){.remote = remote,
                            .request = request,
                            .riders = riders,
                            .events = events,
                            .patience_us = patience_us};
    if (remote->state == REMOTE_DOWN)
        return false;
    visit->is_open = true;
    visit->timer = timer_new(on_timer, visit);
    ask_afresh(visit, QUERY_LOOK);
    return true;
}

/* The claims of the flights before it have delayed it too. With little time left it does without.
 */
bool visit_claim(struct visit *visit, unsigned slot_count) {
    if (!visit->is_open)
        return false;
    const struct remote *remote = visit->remote;
    uint64_t delay_us = (remote->claiming_us - visit->claiming_us) / slot_count;
    if (remote->state == REMOTE_DOWN ||
        delay_us + remote->config->timeout_ms * 1000ULL / 4 > visit->budget_us) {
        settle(visit);
        return false;
    }
    visit->budget_us -= delay_us;
    ask(visit, QUERY_CLAIM);
    return true;
}

bool visit_is_stalled(const struct visit *visit) {
    if (!visit->candidate)
        return false;
    unsigned stalls = first_rider(visit->riders)->stalls;
    return monotonic_us() - visit->checking_since_us >
           (uint64_t)CHECK_PATIENCE_US << (stalls < MOST_DOUBLINGS ? stalls : MOST_DOUBLINGS);
}

void visit_step_aside(struct visit *visit) {
    lease_release(visit->answer.lease, false);
    visit->answer.lease = NULL;
}

void visit_share(struct visit *visit, struct entry *outcome) {
    struct lease *lease = visit->answer.lease;
    visit->answer.lease = NULL;
    if (visit->remote && !visit->remote->config->is_read_only && outcome->kind == ENTRY_MODULE)
        uploads_add(&visit->remote->uploads, outcome, visit->request->place_count, lease,
                    visit->rejected > 0);
    else
        lease_release(lease,
                      outcome->kind == ENTRY_FAILURE || outcome->kind == ENTRY_COMPILE_ERROR);
}

void visit_end(struct visit *visit) {
    query_cancel(visit->query);
    timer_free(visit->timer);
    visit_step_aside(visit);
    entries_free(&visit->answer.entries);
    entry_unref(visit->candidate);
    *visit = (struct visit){0};
}
