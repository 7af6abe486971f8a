#include "client/lib/module_cache.h"

#include <stdlib.h>

#include "client/lib/base/try_lock.h"
#include "util/io.h"
#include "util/list.h"
#include "util/text.h"

enum { MOST_BYTES = 64 << 20, MOST_MODULES = 4096, LARGEST_REQUEST = 1 << 20 };

/* Telling the daemon costs more than the hit. So a few hits are told at once, and a stream now and
 * then. */
enum { REPORT_PERIOD_US = 1000 * 1000, REPORTS_PER_PERIOD = 4 };

struct kept {
    struct map_node node;
    struct list recency, unreported;
    struct cached_reply reply;
    struct span workdir; /* after the request */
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
    struct module_cache *module_cache = calloc(1, sizeof *module_cache);
    if (module_cache) {
        list_init(&module_cache->by_recency);
        list_init(&module_cache->unreported);
    }
    return module_cache;
}

void cached_reply_release(struct cached_reply *reply) {
    kcache_module_free(reply->module);
    stamp_set_unref(reply->proof);
    buffer_free(&reply->notes);
    *reply = (struct cached_reply){0};
}

static bool copy_memory(struct cached_reply *to, const struct cached_reply *from) {
    *to = (struct cached_reply){
        module_ref(from->module), stamp_set_ref(from->proof), from->epoch, {0}};
    buffer_append(&to->notes, buffer_span(&from->notes));
    return !to->notes.failed;
}

static void forget(struct module_cache *module_cache, struct kept *kept) {
    map_remove(&module_cache->by_request, &kept->node);
    list_remove(&kept->recency);
    list_remove(&kept->unreported);
    module_cache->bytes -= kept->bytes;
    cached_reply_release(&kept->reply);
    free(kept);
}

static void forget_oldest(struct module_cache *module_cache) {
    forget(module_cache, CONTAINER_OF(list_pop(&module_cache->by_recency), struct kept, recency));
}

void module_cache_free(struct module_cache *module_cache) {
    if (!module_cache || !brief_lock(&module_cache->lock))
        return;
    while (module_cache->by_request.count > 0)
        forget_oldest(module_cache);
    map_clear(&module_cache->by_request, NULL);
    free(module_cache);
}

void module_cache_keep(struct module_cache *module_cache, struct span request, struct span workdir,
                       const struct cached_reply *reply) {
    size_t own = sizeof(struct kept) + request.size + workdir.size;
    size_t bytes = own + reply->module->bytes.size +
                   (reply->proof ? reply->proof->paths.size + reply->proof->stamps.size : 0);
    struct kept *kept =
        request.size <= LARGEST_REQUEST && bytes <= MOST_BYTES / 4 ? malloc(own) : NULL;
    if (!kept)
        return;
    *kept = (struct kept){.bytes = bytes};
    list_init(&kept->unreported);
    kept->workdir = span_of(
        memcpy(mempcpy(kept->request, request.data, request.size), workdir.data, workdir.size),
        workdir.size);
    if (!copy_memory(&kept->reply, reply) || !brief_lock(&module_cache->lock)) {
        cached_reply_release(&kept->reply);
        free(kept);
        return;
    }
    struct kept *earlier = (struct kept *)map_find(&module_cache->by_request, request);
    if (earlier)
        forget(module_cache, earlier);
    map_insert(&module_cache->by_request, &kept->node, span_of(kept->request, request.size));
    list_append(&module_cache->by_recency, &kept->recency);
    module_cache->bytes += bytes;
    while (module_cache->bytes > MOST_BYTES || module_cache->by_request.count > MOST_MODULES)
        forget_oldest(module_cache);
    brief_unlock(&module_cache->lock);
}

bool module_cache_find(struct module_cache *module_cache, struct span request, struct span workdir,
                       struct cached_reply *reply) {
    if (request.size > LARGEST_REQUEST || !brief_lock(&module_cache->lock))
        return false;
    const struct kept *kept = (struct kept *)map_find(&module_cache->by_request, request);
    bool is_found = kept && span_equal(kept->workdir, workdir) && copy_memory(reply, &kept->reply);
    brief_unlock(&module_cache->lock);
    return is_found;
}

bool module_cache_count_hit(struct module_cache *module_cache, struct span request) {
    uint64_t now_us = monotonic_us();
    if (!brief_lock(&module_cache->lock))
        return false;
    struct kept *kept = (struct kept *)map_find(&module_cache->by_request, request);
    if (kept) {
        list_remove(&kept->recency);
        list_append(&module_cache->by_recency, &kept->recency);
        if (kept->hits++ == 0)
            list_append(&module_cache->unreported, &kept->unreported);
        module_cache->has_unreported = true;
    }
    if (now_us - module_cache->period_started_us > REPORT_PERIOD_US) {
        module_cache->period_started_us = now_us;
        module_cache->reports = 0;
    }
    bool is_due = module_cache->reports < REPORTS_PER_PERIOD;
    module_cache->reports += is_due;
    brief_unlock(&module_cache->lock);
    return is_due;
}

void module_cache_take_hits(struct module_cache *module_cache, struct buffer *records) {
    if (!module_cache->has_unreported || !brief_lock(&module_cache->lock))
        return;
    for (struct list *item; (item = list_pop(&module_cache->unreported));) {
        struct kept *kept = CONTAINER_OF(item, struct kept, unreported);
        unsigned char id[MODULE_ID_BYTES];
        text_parse_hex(kept->reply.module->id, id, sizeof id);
        wire_list_add_message(records, &repeat_schema,
                              &(struct repeat_record){span_of(id, sizeof id), kept->hits,
                                                      kept->reply.module->compile_us});
        kept->hits = 0;
    }
    module_cache->has_unreported = false;
    brief_unlock(&module_cache->lock);
}
