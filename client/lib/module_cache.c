#include "client/lib/module_cache.h"

#include <assert.h>
#include <stdlib.h>

#include "client/lib/base/try_lock.h"
#include "util/io.h"
#include "util/list.h"
#include "util/text.h"

enum { MOST_BYTES = 64 << 20, MOST_MODULES = 4096, LARGEST_REQUEST = 1 << 20 };

/* A report costs more than a hit, so only the first few hits of a period are reported at once. */
enum { REPORT_PERIOD_US = 1000 * 1000, REPORTS_PER_PERIOD = 4 };

struct cached_module {
    struct map_node node;
    struct list recency, unreported;
    struct cached_reply reply;
    struct span workdir; /* stored after `request` */
    size_t bytes;
    uint64_t hits;
    char request[];
};

struct module_cache {
    atomic_bool lock, has_unreported;
    struct map by_request;
    struct list by_recency, unreported;
    size_t bytes;
    uint64_t period_started_us;
    unsigned reports;
};

struct module_cache *module_cache_new(void) {
    struct module_cache *cache = calloc(1, sizeof *cache);
    if (cache) {
        list_init(&cache->by_recency);
        list_init(&cache->unreported);
    }
    return cache;
}

void cached_reply_release(struct cached_reply *reply) {
    kcache_module_free(reply->module);
    stamp_set_unref(reply->stamp_set);
    buffer_free(&reply->notes);
}

static bool copy_reply(struct cached_reply *to, const struct cached_reply *from) {
    *to = (struct cached_reply){
        module_ref(from->module), stamp_set_ref(from->stamp_set), from->epoch, {0}};
    buffer_append(&to->notes, buffer_span(&from->notes));
    return !to->notes.failed;
}

static void remove_entry(struct module_cache *cache, struct cached_module *entry) {
    map_remove(&cache->by_request, &entry->node);
    list_remove(&entry->recency);
    list_remove(&entry->unreported);
    cache->bytes -= entry->bytes;
    cached_reply_release(&entry->reply);
    free(entry);
}

static void remove_oldest(struct module_cache *cache) {
    remove_entry(cache, CONTAINER_OF(list_pop(&cache->by_recency), struct cached_module, recency));
}

void module_cache_free(struct module_cache *cache) {
    if (!cache || !try_lock(&cache->lock))
        return;
    while (cache->by_request.count > 0)
        remove_oldest(cache);
    assert(cache->bytes == 0);
    map_clear(&cache->by_request, NULL);
    free(cache);
}

void module_cache_keep(struct module_cache *cache, struct span request, struct span workdir,
                       const struct cached_reply *reply) {
    size_t own = sizeof(struct cached_module) + request.size + workdir.size;
    const struct stamp_set *set = reply->stamp_set;
    size_t bytes = own + reply->module->bytes.size + (set ? set->paths.size + set->stamps.size : 0);
    struct cached_module *entry =
        request.size <= LARGEST_REQUEST && bytes <= MOST_BYTES / 4 ? malloc(own) : NULL;
    if (!entry)
        return;
    *entry = (struct cached_module){.bytes = bytes};
    list_init(&entry->unreported);
    char *after_request = mempcpy(entry->request, request.data, request.size);
    entry->workdir = span_of(memcpy(after_request, workdir.data, workdir.size), workdir.size);
    if (!copy_reply(&entry->reply, reply) || !try_lock(&cache->lock)) {
        cached_reply_release(&entry->reply);
        free(entry);
        return;
    }
    struct cached_module *earlier = (struct cached_module *)map_find(&cache->by_request, request);
    if (earlier)
        remove_entry(cache, earlier);
    map_insert(&cache->by_request, &entry->node, span_of(entry->request, request.size));
    list_append(&cache->by_recency, &entry->recency);
    cache->bytes += bytes;
    while (cache->bytes > MOST_BYTES || cache->by_request.count > MOST_MODULES)
        remove_oldest(cache);
    try_lock_release(&cache->lock);
}

bool module_cache_find(struct module_cache *cache, struct span request, struct span workdir,
                       struct cached_reply *reply) {
    if (request.size > LARGEST_REQUEST || !try_lock(&cache->lock))
        return false;
    const struct cached_module *entry =
        (struct cached_module *)map_find(&cache->by_request, request);
    bool is_found =
        entry && span_equal(entry->workdir, workdir) && copy_reply(reply, &entry->reply);
    try_lock_release(&cache->lock);
    return is_found;
}

bool module_cache_count_hit(struct module_cache *cache, struct span request) {
    uint64_t now_us = monotonic_us();
    if (!try_lock(&cache->lock))
        return false;
    struct cached_module *entry = (struct cached_module *)map_find(&cache->by_request, request);
    if (entry) {
        list_remove(&entry->recency);
        list_append(&cache->by_recency, &entry->recency);
        if (entry->hits++ == 0)
            list_append(&cache->unreported, &entry->unreported);
        cache->has_unreported = true;
    }
    if (now_us - cache->period_started_us > REPORT_PERIOD_US) {
        cache->period_started_us = now_us;
        cache->reports = 0;
    }
    bool is_due = cache->reports < REPORTS_PER_PERIOD;
    cache->reports += is_due;
    try_lock_release(&cache->lock);
    return is_due;
}

void module_cache_take_hits(struct module_cache *cache, struct buffer *records) {
    if (!cache->has_unreported || !try_lock(&cache->lock))
        return;
    for (struct list *item; (item = list_pop(&cache->unreported));) {
        struct cached_module *entry = CONTAINER_OF(item, struct cached_module, unreported);
        unsigned char id[MODULE_ID_BYTES];
        text_parse_hex(entry->reply.module->id, id, sizeof id);
        wire_list_add_message(records, &repeat_schema,
                              &(struct repeat_record){span_of(id, sizeof id), entry->hits,
                                                      entry->reply.module->compile_us});
        entry->hits = 0;
    }
    cache->has_unreported = false;
    try_lock_release(&cache->lock);
}
