#include "daemon/pch/pch_cache.h"

#include "daemon/base/process.h"
#include "util/io.h"

enum {
    MOST_PER_USER = 16, /* of PCHs, and of precedents */
    MOST_PCH_CANDIDATES = 64,
    LARGEST_MANIFEST = 1 << 20,
    IDLE_MS = 5 * 60 * 1000,
    /* Making one takes about this many tenths of the time that its headers take. */
    MAKING_TENTHS = 17,
};

#define PCH_OF(item) CONTAINER_OF(item, struct pch, node)
#define PCH_CANDIDATE_OF(item) CONTAINER_OF(item, struct pch_candidate, node)

static void pch_candidate_unref(struct pch_candidate *pch_candidate) {
    if (!pch_candidate || --pch_candidate->references > 0)
        return;
    buffer_free(&pch_candidate->text);
    buffer_free(&pch_candidate->manifest);
    free(pch_candidate);
}

void pch_option_release(struct pch_option *option) {
    pch_unref(option->pch);
    pch_candidate_unref(option->pch_candidate);
}

static void drop(struct pch *pch) {
    list_remove(&pch->node);
    pch_unref(pch);
}

void pch_cache_expire(void *owner) {
    struct pch_cache *pch_cache = owner;
    for (struct list *item = pch_cache->pchs.next, *next; item != &pch_cache->pchs; item = next) {
        next = item->next;
        if (PCH_OF(item)->state != PCH_IS_BEING_MADE &&
            ((PCH_OF(item)->toolchain && PCH_OF(item)->toolchain->is_outdated) ||
             monotonic_us() - PCH_OF(item)->used_us >= IDLE_MS * 1000ULL))
            drop(PCH_OF(item));
    }
    if (!list_is_empty(&pch_cache->pchs))
        timer_start(pch_cache->expiry, IDLE_MS / 5);
}

void pch_cache_init(struct pch_cache *pch_cache, struct pch_settings settings) {
    *pch_cache =
        (struct pch_cache){.settings = settings, .expiry = timer_new(pch_cache_expire, pch_cache)};
    list_init(&pch_cache->pchs);
    list_init(&pch_cache->pch_candidates);
}

void pch_cache_stop(struct pch_cache *pch_cache) {
    for (struct list *item; (item = list_pop(&pch_cache->pchs));)
        pch_unref(PCH_OF(item));
    for (struct list *item; (item = list_pop(&pch_cache->pch_candidates));)
        pch_candidate_unref(PCH_CANDIDATE_OF(item));
    timer_free(pch_cache->expiry);
}

static bool seems_to_serve(const struct pch *pch, const struct pch_asker *asker) {
    return pch->user == asker->user && pch->toolchain == asker->toolchain &&
           span_equal(BYTES_OF(pch->setting), BYTES_OF(asker->preamble->setting)) &&
           preamble_common_start(asker->preamble, pch_text(pch)) == pch_text(pch).size;
}

/* One at a time for each user, and none that has been found useless. */
static bool may_make(const struct pch_cache *pch_cache, const struct pch_asker *asker,
                     size_t length) {
    list_for_each (item, &pch_cache->pchs) {
        const struct pch *pch = PCH_OF(item);
        if ((pch->state == PCH_IS_BEING_MADE && pch->user == asker->user) ||
            (pch->state == PCH_IS_USELESS && seems_to_serve(pch, asker) &&
             pch_text(pch).size == length))
            return false;
    }
    return true;
}

/* Keeps the options longest first, and among equals in the order in which they come. */
static size_t add_option(struct pch_option options[MOST_PCH_OPTIONS], size_t count,
                         struct pch_option option) {
    if (count == MOST_PCH_OPTIONS)
        return count;
    size_t at = count;
    for (; at > 0 && options[at - 1].length < option.length; at--)
        options[at] = options[at - 1];
    options[at] = option;
    ++*(option.pch ? &option.pch->references : &option.pch_candidate->references);
    return count + 1;
}

size_t pch_cache_offer(struct pch_cache *pch_cache, const struct pch_asker *asker,
                       struct pch_option options[MOST_PCH_OPTIONS]) {
    size_t count = 0;
    for (struct list *item = pch_cache->pchs.previous;
         item != &pch_cache->pchs && count < MOST_PCH_OPTIONS - 1; item = item->previous) {
        struct pch *pch = PCH_OF(item);
        if (pch->state == PCH_IS_READY && seems_to_serve(pch, asker) &&
            preamble_is_served_by(asker->preamble, &asker->request->job, &pch->request->job))
            count = add_option(options, count,
                               (struct pch_option){.pch = pch, .length = pch_text(pch).size});
    }
    struct pch_option best = {0};
    list_for_each (item, &pch_cache->pch_candidates) {
        struct pch_candidate *pch_candidate = PCH_CANDIDATE_OF(item);
        bool is_alike =
            pch_candidate->user == asker->user &&
            span_equal(BYTES_OF(pch_candidate->setting), BYTES_OF(asker->preamble->setting));
        size_t length =
            is_alike ? preamble_common_start(asker->preamble, buffer_span(&pch_candidate->text))
                     : NO_COMMON_START;
        if (length != NO_COMMON_START && length >= best.length)
            best = (struct pch_option){.pch_candidate = pch_candidate, .length = length};
    }
    return best.pch_candidate && may_make(pch_cache, asker, best.length)
               ? add_option(options, count, best)
               : count;
}

bool pch_cache_is_worth_waiting(const struct pch_cache *pch_cache, const struct pch_asker *asker) {
    if (pch_cache->being_made == 0)
        return false;
    list_for_each (item, &pch_cache->pchs) {
        const struct pch *pch = PCH_OF(item);
        if (pch->state != PCH_IS_BEING_MADE || !seems_to_serve(pch, asker))
            continue;
        uint64_t spent_us = monotonic_us() - pch->started_us,
                 expected_us = pch->header_us * MAKING_TENTHS / 10;
        return spent_us + pch->header_us > expected_us && spent_us < expected_us + pch->header_us;
    }
    return false;
}

static uint64_t user_bound(const struct pch_cache *pch_cache, uid_t user) {
    return pch_cache->settings.max_bytes / (user_is_privileged(user) ? 1 : 2);
}

bool pch_cache_make(struct pch_cache *pch_cache, const struct pch_asker *asker,
                    const struct pch_option *option, struct pch_order *order) {
    if (!may_make(pch_cache, asker, option->length))
        return false;
    uint64_t bound = user_bound(pch_cache, asker->user);
    order->options.request = preamble_request(asker->preamble, option->length, asker->request);
    order->manifest = buffer_span(&option->pch_candidate->manifest);
    order->most_bytes = bound < PCH_HEAP_BYTES ? bound : PCH_HEAP_BYTES;
    struct pch *pch = pch_start_making(order);
    request_unref(order->options.request);
    if (!pch)
        return false;
    pch->setting = asker->preamble->setting;
    pch->header_us = option->pch_candidate->header_us;
    list_append(&pch_cache->pchs, &pch->node);
    pch_cache->being_made++;
    return true;
}

/* The least recently used of the user's own if they pass their bounds, else of anyone's. */
static struct pch *find_surplus(const struct pch_cache *pch_cache, uid_t user) {
    struct pch *oldest = NULL, *own_oldest = NULL;
    uint64_t bytes = 0, own_bytes = 0, own_count = 0;
    list_for_each (item, &pch_cache->pchs) {
        struct pch *pch = PCH_OF(item);
        if (pch->state == PCH_IS_BEING_MADE)
            continue;
        oldest = oldest ? oldest : pch;
        bytes += pch_bytes(pch);
        if (pch->user != user)
            continue;
        own_oldest = own_oldest ? own_oldest : pch;
        own_bytes += pch_bytes(pch);
        own_count++;
    }
    return own_bytes > user_bound(pch_cache, user) || own_count > MOST_PER_USER ? own_oldest
           : bytes > pch_cache->settings.max_bytes                              ? oldest
                                                                                : NULL;
}

static void mark_used(struct pch_cache *pch_cache, struct pch *pch) {
    pch->used_us = monotonic_us();
    if (list_is_empty(&pch->node)) /* it was dropped meanwhile */
        return;
    list_remove(&pch->node);
    list_append(&pch_cache->pchs, &pch->node);
}

void pch_cache_admit(struct pch_cache *pch_cache, struct pch *pch) {
    uid_t user = pch->user;
    pch_cache->being_made--;
    /* What two sources have in common may be only their light headers. */
    if (monotonic_us() - pch->started_us < pch_cache->settings.threshold_us)
        pch_give_up(pch);
    pch_cache->made += pch->state == PCH_IS_READY;
    mark_used(pch_cache, pch);
    for (struct pch *surplus; (surplus = find_surplus(pch_cache, user));)
        drop(surplus);
    pch_cache_expire(pch_cache);
}

static void remember(struct pch_cache *pch_cache, const struct pch_asker *asker,
                     struct span manifest, uint64_t header_us) {
    struct pch_candidate *pch_candidate = must_alloc(sizeof *pch_candidate), *own_oldest = NULL;
    size_t own_count = 0;
    *pch_candidate = (struct pch_candidate){.references = 1,
                                            .user = asker->user,
                                            .setting = asker->preamble->setting,
                                            .header_us = header_us};
    buffer_append(&pch_candidate->text, buffer_span(&asker->preamble->text));
    buffer_append(&pch_candidate->manifest, manifest);
    must_span(&pch_candidate->manifest);
    list_append(&pch_cache->pch_candidates, &pch_candidate->node);
    list_for_each (item, &pch_cache->pch_candidates) {
        if (PCH_CANDIDATE_OF(item)->user == asker->user && own_count++ == 0)
            own_oldest = PCH_CANDIDATE_OF(item);
    }
    if (own_count <= MOST_PER_USER && list_count(&pch_cache->pch_candidates) <= MOST_PCH_CANDIDATES)
        return;
    struct pch_candidate *surplus =
        own_count > MOST_PER_USER ? own_oldest : PCH_CANDIDATE_OF(pch_cache->pch_candidates.next);
    list_remove(&surplus->node);
    pch_candidate_unref(surplus);
}

void pch_cache_learn(struct pch_cache *pch_cache, const struct pch_asker *asker, struct pch *pch,
                     const struct entry *outcome, struct compile_report report) {
    enum { FORGIVEN_FAILED_USES = 2 };
    if (pch) {
        bool has_served = outcome->kind == ENTRY_MODULE && !report.has_rejected_pch;
        ++*(has_served ? &pch->uses : &pch->failed_uses);
        pch_cache->compiles += has_served;
        mark_used(pch_cache, pch);
        if (outcome->kind == ENTRY_TRANSIENT_FAILURE ||
            pch->failed_uses > pch->uses + FORGIVEN_FAILED_USES)
            pch_give_up(pch);
    }
    if (outcome->kind == ENTRY_MODULE && report.header_us >= pch_cache->settings.threshold_us &&
        outcome->manifest.size <= LARGEST_MANIFEST)
        remember(pch_cache, asker, outcome->manifest, report.header_us);
}

size_t pch_cache_count(const struct pch_cache *pch_cache, uint64_t *bytes) {
    size_t count = 0;
    *bytes = 0;
    list_for_each (item, &pch_cache->pchs) {
        count += PCH_OF(item)->state == PCH_IS_READY;
        *bytes += pch_bytes(PCH_OF(item));
    }
    return count;
}
