#include "client/lib/memo.h"

#include <stdlib.h>

#include "client/lib/brief_lock.h"
#include "proto/io.h"
#include "proto/list.h"
#include "proto/text.h"

enum { MOST_BYTES = 64 << 20, MOST_MODULES = 4096, LARGEST_REQUEST = 1 << 20 };

/* Telling the daemon costs more than the hit. So a few hits are told at once, and a stream now and
 * then. */
enum { REPORT_PERIOD_US = 1000 * 1000, REPORTS_PER_PERIOD = 4 };

struct kept {
    struct map_node node;
    struct list recency, unreported;
    struct memory memory;
    struct span workdir; /* after the request */
    size_t bytes;
    uint64_t hits;
    char request[];
};

struct memo {
    atomic_bool lock, has_unreported;
    struct map by_request;
    struct list by_recency, unreported;
    size_t bytes;
    uint64_t period_started_us;
    unsigned reports;
};

struct memo *memo_new(void) {
    struct memo *memo = calloc(1, sizeof *memo);
    if (memo) {
        list_init(&memo->by_recency);
        list_init(&memo->unreported);
    }
    return memo;
}

void memory_release(struct memory *memory) {
    kcache_module_free(memory->module);
    proof_unref(memory->proof);
    buffer_free(&memory->notes);
    *memory = (struct memory){0};
}

static bool copy_memory(struct memory *to, const struct memory *from) {
    *to = (struct memory){module_ref(from->module), proof_ref(from->proof), from->epoch, {0}};
    buffer_append(&to->notes, buffer_span(&from->notes));
    return !to->notes.failed;
}

static void forget(struct memo *memo, struct kept *kept) {
    map_remove(&memo->by_request, &kept->node);
    list_remove(&kept->recency);
    list_remove(&kept->unreported);
    memo->bytes -= kept->bytes;
    memory_release(&kept->memory);
    free(kept);
}

static void forget_oldest(struct memo *memo) {
    forget(memo, CONTAINER_OF(list_pop(&memo->by_recency), struct kept, recency));
}

void memo_free(struct memo *memo) {
    if (!memo || !brief_lock(&memo->lock))
        return;
    while (memo->by_request.count > 0)
        forget_oldest(memo);
    map_clear(&memo->by_request, NULL);
    free(memo);
}

void memo_keep(struct memo *memo, struct span request, struct span workdir,
               const struct memory *memory) {
    size_t own = sizeof(struct kept) + request.size + workdir.size;
    size_t bytes = own + memory->module->bytes.size +
                   (memory->proof ? memory->proof->paths.size + memory->proof->stamps.size : 0);
    struct kept *kept =
        request.size <= LARGEST_REQUEST && bytes <= MOST_BYTES / 4 ? malloc(own) : NULL;
    if (!kept)
        return;
    *kept = (struct kept){.bytes = bytes};
    list_init(&kept->unreported);
    kept->workdir = span_of(
        memcpy(mempcpy(kept->request, request.data, request.size), workdir.data, workdir.size),
        workdir.size);
    if (!copy_memory(&kept->memory, memory) || !brief_lock(&memo->lock)) {
        memory_release(&kept->memory);
        free(kept);
        return;
    }
    struct kept *earlier = (struct kept *)map_find(&memo->by_request, request);
    if (earlier)
        forget(memo, earlier);
    map_insert(&memo->by_request, &kept->node, span_of(kept->request, request.size));
    list_append(&memo->by_recency, &kept->recency);
    memo->bytes += bytes;
    while (memo->bytes > MOST_BYTES || memo->by_request.count > MOST_MODULES)
        forget_oldest(memo);
    brief_unlock(&memo->lock);
}

bool memo_find(struct memo *memo, struct span request, struct span workdir, struct memory *memory) {
    if (request.size > LARGEST_REQUEST || !brief_lock(&memo->lock))
        return false;
    const struct kept *kept = (struct kept *)map_find(&memo->by_request, request);
    bool is_found =
        kept && span_equal(kept->workdir, workdir) && copy_memory(memory, &kept->memory);
    brief_unlock(&memo->lock);
    return is_found;
}

bool memo_count_hit(struct memo *memo, struct span request) {
    uint64_t now_us = monotonic_us();
    if (!brief_lock(&memo->lock))
        return false;
    struct kept *kept = (struct kept *)map_find(&memo->by_request, request);
    if (kept) {
        list_remove(&kept->recency);
        list_append(&memo->by_recency, &kept->recency);
        if (kept->hits++ == 0)
            list_append(&memo->unreported, &kept->unreported);
        memo->has_unreported = true;
    }
    if (now_us - memo->period_started_us > REPORT_PERIOD_US) {
        memo->period_started_us = now_us;
        memo->reports = 0;
    }
    bool is_due = memo->reports < REPORTS_PER_PERIOD;
    memo->reports += is_due;
    brief_unlock(&memo->lock);
    return is_due;
}

void memo_take_hits(struct memo *memo, struct buffer *records) {
    if (!memo->has_unreported || !brief_lock(&memo->lock))
        return;
    for (struct list *item; (item = list_pop(&memo->unreported));) {
        struct kept *kept = CONTAINER_OF(item, struct kept, unreported);
        unsigned char id[MODULE_ID_BYTES];
        text_parse_hex(kept->memory.module->id, id, sizeof id);
        wire_list_add_message(records, &repeat_schema,
                              &(struct repeat_record){span_of(id, sizeof id), kept->hits,
                                                      kept->memory.module->compile_us});
        kept->hits = 0;
    }
    memo->has_unreported = false;
    brief_unlock(&memo->lock);
}
