/* After the cache's upkeep, this follows a PCH's life: candidate, search, making, and use. */
#include "daemon/pch/pch_cache.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/process.h"
#include "util/io.h"

enum {
    MOST_PER_USER = 16, /* of PCHs, and of candidates */
    MOST_CANDIDATES = 64,
    LARGEST_MANIFEST = 1 << 20,
    IDLE_MS = 5 * 60 * 1000,
    /* Making a PCH takes about this many tenths of the time that its headers take. */
    MAKING_TENTHS = 17,
    FORGIVEN_FAILED_USES = 2,
};

/* An earlier compile that a PCH would have made faster. */
struct pch_candidate {
    struct list node;
    unsigned references;
    uid_t user;
    struct key setting; /* the preamble's */
    struct buffer text, manifest;
    uint64_t header_us; /* how long its headers took */
};

struct pch {
    struct list node;
    unsigned references;
    struct pch_cache *cache;
    /* A useless PCH stays in the list, so that it is not made again. */
    enum { BEING_MADE, READY, USELESS } state;
    uid_t user;
    struct request *request;     /* of the job that makes it */
    struct toolchain *toolchain; /* NULL for a lent request */
    struct key setting;
    uint64_t header_us, started_us, used_us;
    unsigned uses, failed_uses;
    int fd;
    struct pch_message sizes;
    struct entry *outcome; /* of the job that made the PCH; it holds the manifest */

    /* These are for the state BEING_MADE. */
    struct compilation *compilation;
    struct pch_candidate *candidate;
    struct map recorded_files; /* the candidate's manifest, by path */
    void (*on_ended)(void *owner);
    void *owner;
};

struct recorded_file {
    struct map_node node;
    struct manifest_item item;
};

#define PCH_OF(item) CONTAINER_OF(item, struct pch, node)
#define CANDIDATE_OF(item) CONTAINER_OF(item, struct pch_candidate, node)
#define SEARCH_OF(base) CONTAINER_OF(base, struct pch_search, search)

static void candidate_unref(struct pch_candidate *candidate) {
    if (!candidate || --candidate->references > 0)
        return;
    buffer_free(&candidate->text);
    buffer_free(&candidate->manifest);
    free(candidate);
}

static void stop_making(struct pch *pch) {
    compilation_free(pch->compilation);
    map_clear(&pch->recorded_files, map_node_free);
    candidate_unref(pch->candidate);
    pch->cache->being_made--;
    pch->on_ended(pch->owner);
}

struct pch *pch_ref(struct pch *pch) {
    pch->references++;
    return pch;
}

void pch_unref(struct pch *pch) {
    if (!pch || --pch->references > 0)
        return;
    if (pch->state == BEING_MADE)
        stop_making(pch);
    fd_close(&pch->fd);
    entry_unref(pch->outcome);
    request_unref(pch->request);
    toolchain_unref(pch->toolchain);
    free(pch);
}

static void drop(struct pch *pch) {
    list_remove(&pch->node);
    pch_unref(pch);
}

static void mark_useless(struct pch *pch) {
    pch->state = USELESS;
    fd_close(&pch->fd);
}

static void mark_used(struct pch *pch) {
    pch->used_us = monotonic_us();
    if (list_is_empty(&pch->node)) /* it was dropped while a compile used it */
        return;
    list_remove(&pch->node);
    list_append(&pch->cache->pchs, &pch->node);
}

static uint64_t bytes_of(const struct pch *pch) {
    return (pch->state == READY ? pch->sizes.size : 0) + pch->request->canonical.size +
           (pch->outcome ? pch->outcome->request.size + pch->outcome->manifest.size : 0);
}

/* The directives that the PCH stands for: its source, less the semicolon at the end. */
static struct span text_of(const struct pch *pch) {
    return span_of(pch->request->job.source.data, pch->request->job.source.size - 1);
}

void pch_cache_init(struct pch_cache *cache, struct pch_settings settings,
                    struct file_cache *files) {
    *cache = (struct pch_cache){settings, files, .expiry = timer_new(pch_cache_expire, cache)};
    list_init(&cache->pchs);
    list_init(&cache->candidates);
}

void pch_cache_stop(struct pch_cache *cache) {
    for (struct list *item; (item = list_pop(&cache->pchs));)
        pch_unref(PCH_OF(item));
    for (struct list *item; (item = list_pop(&cache->candidates));)
        candidate_unref(CANDIDATE_OF(item));
    assert(cache->being_made == 0);
    timer_free(cache->expiry);
}

void pch_cache_expire(void *owner) {
    struct pch_cache *cache = owner;
    for (struct list *item = cache->pchs.next, *next; item != &cache->pchs; item = next) {
        struct pch *pch = PCH_OF(item);
        next = item->next;
        if (pch->state != BEING_MADE && ((pch->toolchain && pch->toolchain->is_outdated) ||
                                         monotonic_us() - pch->used_us >= IDLE_MS * 1000ULL))
            drop(pch);
    }
    if (!list_is_empty(&cache->pchs))
        timer_start(cache->expiry, IDLE_MS / 5);
}

size_t pch_cache_count(const struct pch_cache *cache, uint64_t *bytes) {
    size_t count = 0;
    *bytes = 0;
    list_for_each (item, &cache->pchs) {
        count += PCH_OF(item)->state == READY;
        *bytes += bytes_of(PCH_OF(item));
    }
    return count;
}

/* When there are too many, the oldest goes: the user's own, if the user has too many. */
static void add_candidate(struct pch_cache *cache, const struct pch_query *query,
                          struct span manifest, uint64_t header_us) {
    struct pch_candidate *candidate = must_alloc(sizeof *candidate), *own_oldest = NULL;
    size_t own_count = 0;
    *candidate = (struct pch_candidate){.references = 1,
                                        .user = query->user,
                                        .setting = query->preamble->setting,
                                        .header_us = header_us};
    buffer_append(&candidate->text, buffer_span(&query->preamble->text));
    buffer_append(&candidate->manifest, manifest);
    must_span(&candidate->manifest);
    list_append(&cache->candidates, &candidate->node);
    list_for_each (item, &cache->candidates) {
        if (CANDIDATE_OF(item)->user == query->user && own_count++ == 0)
            own_oldest = CANDIDATE_OF(item);
    }
    if (own_count <= MOST_PER_USER && list_count(&cache->candidates) <= MOST_CANDIDATES)
        return;
    struct pch_candidate *surplus =
        own_count > MOST_PER_USER ? own_oldest : CANDIDATE_OF(cache->candidates.next);
    list_remove(&surplus->node);
    candidate_unref(surplus);
}

/* A PCH may be what killed the worker, so after a transient failure the retry does without. */
void pch_cache_learn(struct pch_cache *cache, const struct pch_query *query, struct pch *pch,
                     const struct entry *outcome, struct compile_report report) {
    bool is_module = outcome->kind == ENTRY_MODULE;
    if (pch && (is_module || outcome->kind == ENTRY_TRANSIENT_FAILURE)) {
        bool has_served = is_module && !report.has_rejected_pch;
        ++*(has_served ? &pch->uses : &pch->failed_uses);
        cache->compiles += has_served;
        mark_used(pch);
        if (!is_module || pch->failed_uses > pch->uses + FORGIVEN_FAILED_USES)
            mark_useless(pch);
    }
    if (is_module && report.header_us >= cache->settings.threshold_us &&
        outcome->manifest.size <= LARGEST_MANIFEST)
        add_candidate(cache, query, outcome->manifest, report.header_us);
}

/* This compares the settings by their keys. Before a PCH is used, their bytes are compared too. */
static bool seems_to_serve(const struct pch *pch, const struct pch_query *query) {
    return pch->user == query->user && pch->toolchain == query->toolchain &&
           span_equal(BYTES_OF(pch->setting), BYTES_OF(query->preamble->setting)) &&
           preamble_common_start(query->preamble, text_of(pch)) == text_of(pch).size;
}

/* A PCH that is overdue by as much time as it would save is not waited for either. */
bool pch_cache_is_worth_waiting(const struct pch_cache *cache, const struct pch_query *query) {
    if (cache->being_made == 0)
        return false;
    list_for_each (item, &cache->pchs) {
        const struct pch *pch = PCH_OF(item);
        if (pch->state != BEING_MADE || !seems_to_serve(pch, query))
            continue;
        uint64_t spent_us = monotonic_us() - pch->started_us;
        uint64_t expected_us = pch->header_us * MAKING_TENTHS / 10;
        return spent_us + pch->header_us > expected_us && spent_us < expected_us + pch->header_us;
    }
    return false;
}

/* A user has one PCH made at a time, and never a PCH that has already proved useless. */
static bool may_make(const struct pch_search *search, size_t length) {
    list_for_each (item, &search->cache->pchs) {
        const struct pch *pch = PCH_OF(item);
        if ((pch->state == BEING_MADE && pch->user == search->query.user) ||
            (pch->state == USELESS && seems_to_serve(pch, &search->query) &&
             text_of(pch).size == length))
            return false;
    }
    return true;
}

/* Keeps the choices longest first, and among equals in the order in which they were added. */
static void add_choice(struct pch_search *search, struct pch_choice choice) {
    assert(search->count < MOST_PCH_CHOICES);
    size_t at = search->count++;
    for (; at > 0 && search->choices[at - 1].length < choice.length; at--)
        search->choices[at] = search->choices[at - 1];
    search->choices[at] = choice;
    ++*(choice.pch ? &choice.pch->references : &choice.candidate->references);
}

/* The choices are the most recently used PCHs that fit, and the candidate with most in common. */
static void list_choices(struct pch_search *search) {
    const struct pch_cache *cache = search->cache;
    const struct pch_query *query = &search->query;
    for (struct list *item = cache->pchs.previous;
         item != &cache->pchs && search->count < MOST_PCH_CHOICES - 1; item = item->previous) {
        struct pch *pch = PCH_OF(item);
        if (pch->state == READY && seems_to_serve(pch, query) &&
            preamble_is_served_by(query->preamble, &query->request->job, &pch->request->job))
            add_choice(search, (struct pch_choice){.pch = pch, .length = text_of(pch).size});
    }
    struct pch_choice best = {0};
    list_for_each (item, &cache->candidates) {
        struct pch_candidate *candidate = CANDIDATE_OF(item);
        if (candidate->user != query->user ||
            !span_equal(BYTES_OF(candidate->setting), BYTES_OF(query->preamble->setting)))
            continue;
        size_t length = preamble_common_start(query->preamble, buffer_span(&candidate->text));
        if (length != NO_COMMON_START && length >= best.length)
            best = (struct pch_choice){.candidate = candidate, .length = length};
    }
    if (best.candidate && may_make(search, best.length))
        add_choice(search, best);
}

/* Returns the choice that is being tried, or NULL if that is a PCH which has become useless. */
static const struct pch_choice *usable_choice(const struct pch_search *search) {
    const struct pch_choice *choice = &search->choices[search->tried - 1];
    return !choice->pch || choice->pch->state == READY ? choice : NULL;
}

static bool advance(struct candidate_search *base) {
    return SEARCH_OF(base)->tried++ < SEARCH_OF(base)->count;
}

static enum verdict check(struct candidate_search *base) {
    const struct pch_choice *choice = usable_choice(SEARCH_OF(base));
    if (!choice)
        return VERDICT_DIFFERS;
    struct span manifest =
        choice->pch ? choice->pch->outcome->manifest : buffer_span(&choice->candidate->manifest);
    return file_view_check(SEARCH_OF(base)->view, manifest, true, candidate_search_resume, base);
}

/* Another compile can show a PCH to be useless while this client checks its manifest. */
static void on_search_ended(struct candidate_search *base, enum verdict verdict) {
    struct pch_search *search = SEARCH_OF(base);
    if (verdict == VERDICT_HOLDS && !usable_choice(search))
        candidate_search_resume(base, VERDICT_DIFFERS);
    else
        search->on_chosen(search, verdict == VERDICT_HOLDS ? usable_choice(search) : NULL);
}

void pch_search_start(struct pch_search *search, struct pch_cache *cache, struct pch_query query,
                      struct file_view *view,
                      void (*on_chosen)(struct pch_search *, const struct pch_choice *)) {
    *search = (struct pch_search){
        {advance, check, on_search_ended}, cache, query, view, .on_chosen = on_chosen};
    list_choices(search);
    candidate_search_resume(&search->search, VERDICT_DIFFERS);
}

void pch_search_end(struct pch_search *search) {
    for (size_t i = 0; i < search->count; i++) {
        pch_unref(search->choices[i].pch);
        candidate_unref(search->choices[i].candidate);
    }
    *search = (struct pch_search){0};
}

static uint64_t user_max_bytes(const struct pch_cache *cache, uid_t user) {
    return cache->settings.max_bytes / (user_is_privileged(user) ? 1 : 2);
}

/* Returns the PCH to evict, or NULL. It is one of the user's own if the user is over a limit. */
static struct pch *find_surplus(const struct pch_cache *cache, uid_t user) {
    struct pch *oldest = NULL, *own_oldest = NULL;
    uint64_t bytes = 0, own_bytes = 0, own_count = 0;
    list_for_each (item, &cache->pchs) {
        struct pch *pch = PCH_OF(item);
        if (pch->state == BEING_MADE)
            continue;
        oldest = oldest ? oldest : pch;
        bytes += bytes_of(pch);
        if (pch->user != user)
            continue;
        own_oldest = own_oldest ? own_oldest : pch;
        own_bytes += bytes_of(pch);
        own_count++;
    }
    if (own_bytes > user_max_bytes(cache, user) || own_count > MOST_PER_USER)
        return own_oldest;
    return bytes > cache->settings.max_bytes ? oldest : NULL;
}

/* Sealing fails while the worker still has the memfd mapped, so no worker can change it later. */
static bool seal(struct pch *pch, const struct entry *outcome) {
    enum { ALL_SEALS = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL };
    uint64_t most_bytes = pch->sizes.size;
    return outcome && outcome->kind == ENTRY_MODULE &&
           wire_decode(outcome->body, &pch_schema, &pch->sizes) == 0 && pch->sizes.size > 0 &&
           pch->sizes.size <= most_bytes && pch->sizes.image_size <= pch->sizes.size &&
           ftruncate(pch->fd, (off_t)pch->sizes.size) == 0 &&
           fcntl(pch->fd, F_ADD_SEALS, ALL_SEALS) == 0;
}

/* `outcome` is NULL if the job needed a file that the daemon does not have. */
static void on_made(void *owner, struct entry *outcome, struct compile_report report) {
    (void)report;
    struct pch *pch = owner;
    struct pch_cache *cache = pch->cache;
    uid_t user = pch->user;
    assert(pch->state == BEING_MADE);
    stop_making(pch);
    pch->outcome = outcome;
    pch->state = READY;
    /* A PCH that was quick to make saves little: the two sources shared only light headers. */
    if (!seal(pch, outcome) || monotonic_us() - pch->started_us < cache->settings.threshold_us)
        mark_useless(pch);
    pch->sizes.is_to_be_made = false;
    cache->made += pch->state == READY;
    mark_used(pch);
    for (struct pch *surplus; (surplus = find_surplus(cache, user));)
        drop(surplus);
    pch_cache_expire(cache);
}

/* Returns the manifest's item for the path, or for an absent folder above the path; or NULL. */
static const struct manifest_item *find_recorded(const struct pch *pch, struct span path) {
    for (size_t end = 1; end <= path.size; end++) {
        if (end < path.size && path.data[end] != '/')
            continue;
        const struct recorded_file *file =
            (struct recorded_file *)map_find(&pch->recorded_files, span_of(path.data, end));
        if (file && (end == path.size || file->item.state == FILE_ABSENT))
            return &file->item;
    }
    return NULL;
}

/* The job asks no client for files: the candidate's manifest and the file cache answer it. */
static void on_file_needed(void *owner, struct span path) {
    struct pch *pch = owner;
    const struct manifest_item *item = find_recorded(pch, path);
    struct reported_file seen = {0};
    struct span contents = span_text("");
    if (item) {
        seen = (struct reported_file){.state = (enum file_state)item->state,
                                      .absent_prefix = item->path.size,
                                      .mtime = item->mtime};
        memcpy(seen.identity, &item->file_number, sizeof item->file_number);
        seen.has_digest = item->digest.size == sizeof seen.digest;
        memcpy(&seen.digest, item->digest.data, seen.has_digest ? sizeof seen.digest : 0);
    }
    if (item && (seen.state != FILE_REGULAR ||
                 file_cache_find_contents(pch->cache->files, &seen.digest, &contents)))
        compilation_supply(pch->compilation, &seen, contents);
    else
        on_made(pch, NULL, (struct compile_report){0});
}

bool pch_search_make(struct pch_search *search, const struct pch_choice *choice,
                     struct compilation_options options, void (*on_ended)(void *), void *owner,
                     int *socket) {
    static const struct compilation_events events = {on_file_needed, on_made};
    const struct pch_query *query = &search->query;
    if (!may_make(search, choice->length))
        return false;
    uint64_t most_bytes = user_max_bytes(search->cache, query->user);
    most_bytes = most_bytes < PCH_HEAP_BYTES ? most_bytes : PCH_HEAP_BYTES;
    CLEANUP(fd_close) int fd = memfd_create("kcache-pch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)most_bytes) < 0)
        return false;
    options.request = preamble_request(query->preamble, choice->length, query->request);
    struct pch *pch = must_alloc(sizeof *pch);
    *pch = (struct pch){.references = 1,
                        .cache = search->cache,
                        .state = BEING_MADE,
                        .user = query->user,
                        .request = options.request,
                        .toolchain = toolchain_ref(query->toolchain),
                        .setting = query->preamble->setting,
                        .header_us = choice->candidate->header_us,
                        .started_us = monotonic_us(),
                        .fd = fd_take(&fd),
                        .sizes = {.is_to_be_made = true, .size = most_bytes},
                        .candidate = choice->candidate,
                        .on_ended = on_ended,
                        .owner = owner};
    pch->candidate->references++;
    struct manifest_item item;
    for (struct span rest = buffer_span(&pch->candidate->manifest);
         wire_list_next_message(&rest, &manifest_item_schema, &item);) {
        struct recorded_file *file = must_alloc(sizeof *file);
        file->item = item;
        map_insert(&pch->recorded_files, &file->node, item.path);
    }
    list_append(&pch->cache->pchs, &pch->node);
    pch->cache->being_made++;
    struct pch_input input = {.fd = pch->fd, .sizes = pch->sizes};
    pch->compilation = compilation_start(options, &input, &events, pch, socket);
    return true;
}

struct pch_input pch_input_for(const struct pch *pch, struct file_view *view) {
    assert(pch->state == READY);
    return (struct pch_input){pch->fd, pch->sizes, pch->outcome->manifest,
                              file_view_take_numbering(view)};
}
