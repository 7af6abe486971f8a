#include "daemon/pch/pch.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/io.h"

struct recorded_file {
    struct map_node node;
    struct manifest_item item;
};

struct pch_making {
    struct pch_order order;
    struct buffer manifest;
    struct map files; /* of struct recorded_file, which point into `manifest` */
    struct compilation *compilation;
};

static void stop_making(struct pch *pch) {
    struct pch_making *making = pch->making;
    if (!making)
        return;
    compilation_free(making->compilation);
    map_clear(&making->files, map_node_free);
    buffer_free(&making->manifest);
    free(making);
    pch->making = NULL;
}

void pch_give_up(struct pch *pch) {
    pch->state = PCH_IS_USELESS;
    fd_close(&pch->fd);
}

/* Sealing fails while the worker still has it mapped, so no later use can change it. */
static bool seal(struct pch *pch, const struct entry *outcome, uint64_t most_bytes) {
    return outcome && outcome->kind == ENTRY_MODULE &&
           wire_decode(outcome->body, &pch_schema, &pch->sizes) == 0 && pch->sizes.size > 0 &&
           pch->sizes.size <= most_bytes && pch->sizes.image_size <= pch->sizes.size &&
           ftruncate(pch->fd, (off_t)pch->sizes.size) == 0 &&
           fcntl(pch->fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ==
               0;
}

static void on_ended(void *owner, struct entry *outcome) {
    struct pch *pch = owner;
    struct pch_order order = pch->making->order;
    stop_making(pch);
    pch->outcome = outcome;
    pch->state = PCH_IS_READY;
    if (!seal(pch, outcome, order.most_bytes))
        pch_give_up(pch);
    pch->sizes.is_to_be_made = false;
    order.ended(order.owner, pch);
}

static const struct manifest_item *find_recorded(const struct pch_making *making,
                                                 struct span path) {
    for (size_t end = 1; end <= path.size; end++) {
        const struct recorded_file *file =
            end == path.size || path.data[end] == '/'
                ? (struct recorded_file *)map_find(&making->files, span_of(path.data, end))
                : NULL;
        if (file && (end == path.size || file->item.state == FILE_ABSENT))
            return &file->item;
    }
    return NULL;
}

static void on_file_needed(void *owner, struct span path) {
    struct pch *pch = owner;
    const struct manifest_item *item = find_recorded(pch->making, path);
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
                 file_cache_find_contents(pch->making->order.files, &seen.digest, &contents)))
        compilation_supply(pch->making->compilation, &seen, contents);
    else
        on_ended(pch, NULL);
}

static void on_worker_needed(void *owner, int socket) {
    struct waiter *lender = ((struct pch *)owner)->making->order.lender;
    lender->leased(lender, socket, true);
}

struct pch *pch_start_making(const struct pch_order *order) {
    static const struct compilation_events events = {on_worker_needed, on_file_needed, on_ended};
    CLEANUP(fd_close) int fd = memfd_create("kcache-pch", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)order->most_bytes) < 0)
        return NULL;
    struct pch *pch = must_alloc(sizeof *pch);
    struct pch_making *making = must_alloc(sizeof *making);
    *pch = (struct pch){.references = 1,
                        .user = order->options.user,
                        .request = request_ref(order->options.request),
                        .toolchain = toolchain_ref(order->options.toolchain),
                        .started_us = monotonic_us(),
                        .used_us = monotonic_us(),
                        .fd = fd_take(&fd),
                        .sizes = {.is_to_be_made = true, .size = order->most_bytes},
                        .making = making};
    making->order = *order;
    buffer_append(&making->manifest, order->manifest);
    struct manifest_item item;
    for (struct span rest = must_span(&making->manifest);
         wire_list_next_message(&rest, &manifest_item_schema, &item);) {
        struct recorded_file *file = must_alloc(sizeof *file);
        file->item = item;
        map_insert(&making->files, &file->node, item.path);
    }
    making->order.options.pch_input = &(struct pch_input){.fd = pch->fd, .sizes = pch->sizes};
    making->compilation = compilation_start(making->order.options, &events, pch);
    making->order.options.pch_input = NULL;
    return pch;
}

struct pch *pch_ref(struct pch *pch) {
    pch->references++;
    return pch;
}

void pch_unref(struct pch *pch) {
    if (!pch || --pch->references > 0)
        return;
    stop_making(pch);
    fd_close(&pch->fd);
    entry_unref(pch->outcome);
    request_unref(pch->request);
    toolchain_unref(pch->toolchain);
    free(pch);
}

uint64_t pch_bytes(const struct pch *pch) {
    return (pch->state == PCH_IS_READY ? pch->sizes.size : 0) + pch->request->canonical.size +
           (pch->outcome ? pch->outcome->request.size + pch->outcome->manifest.size : 0);
}

struct span pch_text(const struct pch *pch) {
    return span_of(pch->request->job.source.data, pch->request->job.source.size - 1);
}
