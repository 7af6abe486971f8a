#include "daemon/build/pch_shelf.h"

#include "daemon/base/process.h"
#include "proto/io.h"

enum {
    MOST_PER_USER = 16, /* of PCHs, and of precedents */
    MOST_PRECEDENTS = 64,
    LARGEST_MANIFEST = 1 << 20,
    IDLE_MS = 5 * 60 * 1000,
    /* Making one takes about this many tenths of the time that its headers take. */
    MAKING_TENTHS = 17,
};

#define PCH_OF(item) CONTAINER_OF(item, struct pch, node)
#define PRECEDENT_OF(item) CONTAINER_OF(item, struct precedent, node)

static void precedent_unref(struct precedent *precedent) {
    if (!precedent || --precedent->references > 0)
        return;
    buffer_free(&precedent->text);
    buffer_free(&precedent->manifest);
    free(precedent);
}

void pch_option_release(struct pch_option *option) {
    pch_unref(option->pch);
    precedent_unref(option->precedent);
}

static void drop(struct pch *pch) {
    list_remove(&pch->node);
    pch_unref(pch);
}

void pch_shelf_expire(void *owner) {
    struct pch_shelf *shelf = owner;
    for (struct list *item = shelf->pchs.next, *next; item != &shelf->pchs; item = next) {
        next = item->next;
        if (PCH_OF(item)->state != PCH_IS_BEING_MADE &&
            ((PCH_OF(item)->toolchain && PCH_OF(item)->toolchain->is_outdated) ||
             monotonic_us() - PCH_OF(item)->used_us >= IDLE_MS * 1000ULL))
            drop(PCH_OF(item));
    }
    if (!list_is_empty(&shelf->pchs))
        timer_start(shelf->expiry, IDLE_MS / 5);
}

void pch_shelf_init(struct pch_shelf *shelf, struct pch_settings settings) {
    *shelf = (struct pch_shelf){.settings = settings, .expiry = timer_new(pch_shelf_expire, shelf)};
    list_init(&shelf->pchs);
    list_init(&shelf->precedents);
}

void pch_shelf_stop(struct pch_shelf *shelf) {
    for (struct list *item; (item = list_pop(&shelf->pchs));)
        pch_unref(PCH_OF(item));
    for (struct list *item; (item = list_pop(&shelf->precedents));)
        precedent_unref(PRECEDENT_OF(item));
    timer_free(shelf->expiry);
}

static bool seems_to_serve(const struct pch *pch, const struct pch_asker *asker) {
    return pch->user == asker->user && pch->toolchain == asker->toolchain &&
           span_equal(BYTES_OF(pch->setting), BYTES_OF(asker->preamble->setting)) &&
           preamble_common_start(asker->preamble, pch_text(pch)) == pch_text(pch).size;
}

/* One at a time for each user, and none that has been found useless. */
static bool may_make(const struct pch_shelf *shelf, const struct pch_asker *asker, size_t length) {
    list_for_each (item, &shelf->pchs) {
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
    ++*(option.pch ? &option.pch->references : &option.precedent->references);
    return count + 1;
}

size_t pch_shelf_offer(struct pch_shelf *shelf, const struct pch_asker *asker,
                       struct pch_option options[MOST_PCH_OPTIONS]) {
    size_t count = 0;
    for (struct list *item = shelf->pchs.previous;
         item != &shelf->pchs && count < MOST_PCH_OPTIONS - 1; item = item->previous) {
        struct pch *pch = PCH_OF(item);
        if (pch->state == PCH_IS_READY && seems_to_serve(pch, asker) &&
            preamble_is_served_by(asker->preamble, &asker->request->job, &pch->request->job))
            count = add_option(options, count,
                               (struct pch_option){.pch = pch, .length = pch_text(pch).size});
    }
    struct pch_option best = {0};
    list_for_each (item, &shelf->precedents) {
        struct precedent *precedent = PRECEDENT_OF(item);
        bool is_alike =
            precedent->user == asker->user &&
            span_equal(BYTES_OF(precedent->setting), BYTES_OF(asker->preamble->setting));
        size_t length = is_alike
                            ? preamble_common_start(asker->preamble, buffer_span(&precedent->text))
                            : NO_COMMON_START;
        if (length != NO_COMMON_START && length >= best.length)
            best = (struct pch_option){.precedent = precedent, .length = length};
    }
    return best.precedent && may_make(shelf, asker, best.length) ? add_option(options, count, best)
                                                                 : count;
}

bool pch_shelf_is_worth_waiting(const struct pch_shelf *shelf, const struct pch_asker *asker) {
    if (shelf->being_made == 0)
        return false;
    list_for_each (item, &shelf->pchs) {
        const struct pch *pch = PCH_OF(item);
        if (pch->state != PCH_IS_BEING_MADE || !seems_to_serve(pch, asker))
            continue;
        uint64_t spent_us = monotonic_us() - pch->started_us,
                 expected_us = pch->header_us * MAKING_TENTHS / 10;
        return spent_us + pch->header_us > expected_us && spent_us < expected_us + pch->header_us;
    }
    return false;
}

static uint64_t user_bound(const struct pch_shelf *shelf, uid_t user) {
    return shelf->settings.max_bytes / (user_is_privileged(user) ? 1 : 2);
}

bool pch_shelf_make(struct pch_shelf *shelf, const struct pch_asker *asker,
                    const struct pch_option *option, struct pch_order *order) {
    if (!may_make(shelf, asker, option->length))
        return false;
    uint64_t bound = user_bound(shelf, asker->user);
    order->options.request = preamble_request(asker->preamble, option->length, asker->request);
    order->manifest = buffer_span(&option->precedent->manifest);
    order->most_bytes = bound < PCH_HEAP_BYTES ? bound : PCH_HEAP_BYTES;
    struct pch *pch = pch_start_making(order);
    request_unref(order->options.request);
    if (!pch)
        return false;
    pch->setting = asker->preamble->setting;
    pch->header_us = option->precedent->header_us;
    list_append(&shelf->pchs, &pch->node);
    shelf->being_made++;
    return true;
}

/* The least recently used of the user's own if they pass their bounds, else of anyone's. */
static struct pch *find_surplus(const struct pch_shelf *shelf, uid_t user) {
    struct pch *oldest = NULL, *own_oldest = NULL;
    uint64_t bytes = 0, own_bytes = 0, own_count = 0;
    list_for_each (item, &shelf->pchs) {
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
    return own_bytes > user_bound(shelf, user) || own_count > MOST_PER_USER ? own_oldest
           : bytes > shelf->settings.max_bytes                              ? oldest
                                                                            : NULL;
}

static void mark_used(struct pch_shelf *shelf, struct pch *pch) {
    pch->used_us = monotonic_us();
    if (list_is_empty(&pch->node)) /* it was dropped meanwhile */
        return;
    list_remove(&pch->node);
    list_append(&shelf->pchs, &pch->node);
}

void pch_shelf_admit(struct pch_shelf *shelf, struct pch *pch) {
    uid_t user = pch->user;
    shelf->being_made--;
    /* What two sources have in common may be only their light headers. */
    if (monotonic_us() - pch->started_us < shelf->settings.threshold_us)
        pch_give_up(pch);
    shelf->made += pch->state == PCH_IS_READY;
    mark_used(shelf, pch);
    for (struct pch *surplus; (surplus = find_surplus(shelf, user));)
        drop(surplus);
    pch_shelf_expire(shelf);
}

static void remember(struct pch_shelf *shelf, const struct pch_asker *asker, struct span manifest,
                     uint64_t header_us) {
    struct precedent *precedent = must_alloc(sizeof *precedent), *own_oldest = NULL;
    size_t own_count = 0;
    *precedent = (struct precedent){.references = 1,
                                    .user = asker->user,
                                    .setting = asker->preamble->setting,
                                    .header_us = header_us};
    buffer_append(&precedent->text, buffer_span(&asker->preamble->text));
    buffer_append(&precedent->manifest, manifest);
    must_span(&precedent->manifest);
    list_append(&shelf->precedents, &precedent->node);
    list_for_each (item, &shelf->precedents) {
        if (PRECEDENT_OF(item)->user == asker->user && own_count++ == 0)
            own_oldest = PRECEDENT_OF(item);
    }
    if (own_count <= MOST_PER_USER && list_count(&shelf->precedents) <= MOST_PRECEDENTS)
        return;
    struct precedent *surplus =
        own_count > MOST_PER_USER ? own_oldest : PRECEDENT_OF(shelf->precedents.next);
    list_remove(&surplus->node);
    precedent_unref(surplus);
}

void pch_shelf_learn(struct pch_shelf *shelf, const struct pch_asker *asker, struct pch *pch,
                     const struct entry *outcome, struct compile_report report) {
    enum { FORGIVEN_MISFIRES = 2 };
    if (pch) {
        bool has_served = outcome->kind == ENTRY_MODULE && !report.has_spurned_pch;
        ++*(has_served ? &pch->uses : &pch->misfires);
        shelf->compiles += has_served;
        mark_used(shelf, pch);
        if (outcome->kind == ENTRY_SETBACK || pch->misfires > pch->uses + FORGIVEN_MISFIRES)
            pch_give_up(pch);
    }
    if (outcome->kind == ENTRY_MODULE && report.header_us >= shelf->settings.threshold_us &&
        outcome->manifest.size <= LARGEST_MANIFEST)
        remember(shelf, asker, outcome->manifest, report.header_us);
}

size_t pch_shelf_count(const struct pch_shelf *shelf, uint64_t *bytes) {
    size_t count = 0;
    *bytes = 0;
    list_for_each (item, &shelf->pchs) {
        count += PCH_OF(item)->state == PCH_IS_READY;
        *bytes += pch_bytes(PCH_OF(item));
    }
    return count;
}
