#include "daemon/cache/entry.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "proto/limits.h"
#include "proto/outputs.h"
#include "util/io.h"

/* A mark's tags are not those of a manifest_item. So for an older daemon that shares the store, a
 * marked manifest never holds, and that daemon cannot serve the entry to the wrong user. */
struct entry_mark {
    uint64_t user_plus_one;
    uint64_t is_compile_error;
};

// clang-format off
SCHEMA(entry_mark, STRICT,
       FIELD(entry_mark, 6, NUMBER, user_plus_one),
       FIELD(entry_mark, 7, NUMBER, is_compile_error));
// clang-format on

/* Returns zeros, and leaves the manifest as it is, if the manifest starts with no mark. */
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
    assert(stored_manifest->size == 0);
    wire_list_add_message(stored_manifest, &entry_mark_schema,
                          &(struct entry_mark){.user_plus_one = owner + 1ULL});
}

void entry_append_error_mark(struct buffer *stored_manifest) {
    assert(stored_manifest->size == 0);
    wire_list_add_message(stored_manifest, &entry_mark_schema,
                          &(struct entry_mark){.is_compile_error = true});
}

enum entry_kind entry_kind_of(struct span stored_manifest) {
    return take_mark(&stored_manifest).is_compile_error ? ENTRY_COMPILE_ERROR : ENTRY_MODULE;
}

/* All clients map the same pages, so the seals must keep any client from changing them. */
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
    assert(entry->references > 0);
    entry->references++;
    return entry;
}

void entry_unref(struct entry *entry) {
    if (!entry || --entry->references > 0)
        return;
    assert(list_is_empty(&entry->recency)); /* the memory cache has a reference of its own */
    if (entry->body_fd >= 0)
        munmap((void *)entry->body.data, entry->body.size);
    else
        free((void *)entry->body.data);
    fd_close(&entry->body_fd);
    free((void *)entry->request.data);
    free((void *)entry->stored_manifest.data);
    vector_free(&entry->holders);
    free(entry);
}

bool entry_is_held_by(const struct entry *entry, uid_t user) {
    vector_for_each (holder, &entry->holders) {
        if (*holder == user)
            return true;
    }
    return false;
}

bool entry_add_holder(struct entry *entry, uid_t user) {
    if (entry_is_held_by(entry, user))
        return false;
    vector_push(&entry->holders, user);
    return true;
}

void entries_push(struct entries *entries, struct entry *entry) {
    if (!vector_push(&entries->pointers, entry))
        out_of_memory();
}

struct entry *entries_pop(struct entries *entries) {
    return entries->taken < entries->pointers.count ? entries->pointers.items[entries->taken++]
                                                    : NULL;
}

void entries_free(struct entries *entries) {
    for (struct entry *entry; (entry = entries_pop(entries));)
        entry_unref(entry);
    vector_free(&entries->pointers);
    entries->taken = 0;
}

bool entry_ids_contain(struct span ids, const struct entry_id *id) {
    for (size_t at = 0; at < ids.size; at += sizeof *id) {
        if (memcmp(ids.data + at, id, sizeof *id) == 0)
            return true;
    }
    return false;
}
