#include "daemon/cache/entry.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "proto/limits.h"
#include "proto/outputs.h"
#include "util/io.h"

/* The first item of some stored manifests. Its tags follow those of a manifest_item, so an older
 * daemon that shares the store finds that the manifest never holds, and serves nothing. */
struct entry_mark {
    uint64_t user_plus_one;
    uint64_t is_compile_error;
};

// clang-format off
SCHEMA(entry_mark, STRICT,
       FIELD(entry_mark, 6, NUMBER, user_plus_one),
       FIELD(entry_mark, 7, NUMBER, is_compile_error));
// clang-format on

/* Zeros if the manifest starts with none. */
static struct entry_mark take_mark(struct span *manifest) {
    struct entry_mark mark;
    return wire_list_next_message(manifest, &entry_mark_schema, &mark) ? mark
                                                                       : (struct entry_mark){0};
}

struct entry_id entry_id_of(struct digest request_digest, struct span stored_manifest) {
    struct entry_id id;
    struct digest digest = digest_extend(request_digest, stored_manifest);
    memcpy(id.bytes, digest.bytes, sizeof id.bytes);
    return id;
}

void entry_append_owner(struct buffer *stored_manifest, uid_t owner) {
    wire_list_add_message(stored_manifest, &entry_mark_schema,
                          &(struct entry_mark){.user_plus_one = owner + 1ULL});
}

void entry_append_error_mark(struct buffer *stored_manifest) {
    wire_list_add_message(stored_manifest, &entry_mark_schema,
                          &(struct entry_mark){.is_compile_error = true});
}

enum entry_kind entry_kind_of(struct span stored_manifest) {
    return take_mark(&stored_manifest).is_compile_error ? ENTRY_COMPILE_ERROR : ENTRY_MODULE;
}

/* Every client maps the same pages, so the seals must keep each from changing them. */
static bool seal_body(struct entry *entry, struct span body) {
    int seals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
    int fd = memfd_create("kcache-module", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *mapping = MAP_FAILED;
    if (fd >= 0 && fd_write_all(fd, body) == 0 && fcntl(fd, F_ADD_SEALS, seals) == 0)
        mapping = mmap(NULL, body.size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED) {
        fd_close(&fd);
        return false;
    }
    entry->body_fd = fd;
    entry->body = span_of(mapping, body.size);
    return true;
}

static struct span copy_of(struct span bytes) {
    return span_of(must_copy(bytes), bytes.size);
}

static void find_shared_fields(struct entry *entry) {
    enum { LONG_LIST_BYTES = 1024 };
    struct span lists[SHARED_LISTS] = {[SHARED_HEADERS] = outputs_find(entry->body, "headers"),
                                       [SHARED_NON_KERNELS] =
                                           outputs_find(entry->body, "non_kernels")};
    size_t rest = entry->body.size - lists[SHARED_HEADERS].size - lists[SHARED_NON_KERNELS].size;
    if (lists[SHARED_HEADERS].size < LONG_LIST_BYTES || rest > LIMIT_INLINE_MODULE_BYTES)
        return;
    for (size_t i = 0; i < SHARED_LISTS; i++) {
        if (lists[i].size > 0)
            entry->shared_fields[i] =
                (struct shared_field){wire_field_of(lists[i]), fast_hash_of(lists[i])};
    }
}

struct entry *entry_new(enum entry_kind kind, struct span request, struct span stored_manifest,
                        struct span body) {
    struct entry *entry = must_alloc(sizeof *entry);
    entry->references = 1;
    entry->kind = kind;
    entry->request = copy_of(request);
    entry->manifest = entry->stored_manifest = copy_of(stored_manifest);
    struct entry_mark mark = take_mark(&entry->manifest);
    entry->owner = mark.user_plus_one ? (uid_t)(mark.user_plus_one - 1) : NO_OWNER;
    entry->manifest_digest = digest_of(entry->manifest);
    entry->body_fd = -1;
    if (kind != ENTRY_MODULE || body.size <= LIMIT_INLINE_MODULE_BYTES || !seal_body(entry, body))
        entry->body = copy_of(body);
    if (kind == ENTRY_MODULE)
        find_shared_fields(entry);
    list_init(&entry->recency);
    return entry;
}

struct entry *entry_new_identified(enum entry_kind kind, struct span request,
                                   struct span stored_manifest, struct span body) {
    struct entry *entry = entry_new(kind, request, stored_manifest, body);
    entry->id = entry_id_of(digest_of(request), stored_manifest);
    entry->key = fast_hash_of(request);
    entry->created_us = clock_us(CLOCK_REALTIME);
    return entry;
}

struct entry *entry_ref(struct entry *entry) {
    entry->references++;
    return entry;
}

void entry_unref(struct entry *entry) {
    if (!entry || --entry->references > 0)
        return;
    if (entry->body_fd >= 0)
        munmap((void *)entry->body.data, entry->body.size);
    else
        free((void *)entry->body.data);
    fd_close(&entry->body_fd);
    free((void *)entry->request.data);
    free((void *)entry->stored_manifest.data);
    buffer_free(&entry->holders);
    free(entry);
}

static bool run_contains(struct span run, struct span item) {
    for (size_t at = 0; at < run.size; at += item.size) {
        if (memcmp(run.data + at, item.data, item.size) == 0)
            return true;
    }
    return false;
}

bool entry_is_held_by(const struct entry *entry, uid_t user) {
    return run_contains(buffer_span(&entry->holders), span_of(&user, sizeof user));
}

bool entry_add_holder(struct entry *entry, uid_t user) {
    if (entry_is_held_by(entry, user))
        return false;
    buffer_append(&entry->holders, span_of(&user, sizeof user));
    return true;
}

bool entry_ids_contain(struct span ids, const struct entry_id *id) {
    return run_contains(ids, BYTES_OF(*id));
}

void entries_push(struct entries *entries, struct entry *entry) {
    buffer_append(&entries->pointers, span_of(&entry, sizeof(void *)));
    must_span(&entries->pointers);
}

struct entry *entries_pop(struct entries *entries) {
    if (entries->taken * sizeof(void *) == entries->pointers.size)
        return NULL;
    return ((struct entry **)entries->pointers.data)[entries->taken++];
}

void entries_free(struct entries *entries) {
    for (struct entry *entry; (entry = entries_pop(entries));)
        entry_unref(entry);
    buffer_free(&entries->pointers);
    entries->taken = 0;
}
