/*
 * One outcome of a request. Its bytes never change, so other threads may read them while the loop
 * holds a reference. Everything else in it belongs to the loop.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/alloc.h"
#include "daemon/base/digest.h"
#include "proto/messages.h"
#include "util/list.h"
#include "util/map.h"

struct entry_id {
    unsigned char bytes[MODULE_ID_BYTES];
};

enum entry_kind {
    ENTRY_MODULE, /* `body` is a list of named outputs (proto/outputs.h) */
    ENTRY_STUB,   /* no `request` or `body`: enough to check whether they are worth fetching */
    ENTRY_COMPILE_ERROR,     /* `body` is a repeatable error_message, kept like a module */
    ENTRY_FAILURE,           /* `body` is an error_message; shared with joiners and never kept */
    ENTRY_TRANSIENT_FAILURE, /* a failure that has nothing to do with the request, and is worth a
                                retry */
};

#define NO_OWNER ((uid_t)-1)

struct entry {
    unsigned references;
    enum entry_kind kind;
    struct entry_id id;
    struct key key;
    struct span request;         /* canonical */
    struct span stored_manifest; /* `manifest`, after an item for an owner or an error, if any */
    uid_t owner;                 /* the one user whom it may serve, or NO_OWNER */
    struct span manifest;
    struct digest manifest_digest;
    struct span body;
    int body_fd; /* a sealed memfd that holds a large module's body, or -1 */
    /* Within the body. All are empty unless they are long and the rest of it would go inline. */
    struct shared_field {
        struct span bytes;
        struct key key;
    } shared_fields[SHARED_LISTS];
    uint64_t compile_us;
    uint64_t created_us;
    struct buffer holders; /* of uid_t: the users who compiled it or had it as a hit */

    struct map_node by_key, by_id; /* the memory cache's */
    struct list recency;
};

struct entry_id entry_id_of(struct digest request_digest, struct span stored_manifest);

/* What a stored manifest starts with, to make its entry this user's alone. */
void entry_append_owner(struct buffer *stored_manifest, uid_t owner);

/* What the stored manifest of an ENTRY_COMPILE_ERROR starts with. */
void entry_append_error_mark(struct buffer *stored_manifest);

/* ENTRY_MODULE or ENTRY_COMPILE_ERROR. */
enum entry_kind entry_kind_of(struct span stored_manifest);

/* Whether it is an outcome that the memory cache and the store keep. */
static inline bool entry_is_result(const struct entry *entry) {
    return entry->kind == ENTRY_MODULE || entry->kind == ENTRY_COMPILE_ERROR;
}

/* Copies the bytes. The caller fills in the id, key and times. Safe on any thread. */
struct entry *entry_new(enum entry_kind kind, struct span request, struct span stored_manifest,
                        struct span body);
/* The same for a new outcome, with its id, its key, and the present time. */
struct entry *entry_new_identified(enum entry_kind kind, struct span request,
                                   struct span stored_manifest, struct span body);
struct entry *entry_ref(struct entry *entry);
void entry_unref(struct entry *entry);

bool entry_is_held_by(const struct entry *entry, uid_t user);
/* False if the user held it already. */
bool entry_add_holder(struct entry *entry, uid_t user);

/* A queue of references. A zeroed one is empty. */
struct entries {
    struct buffer pointers;
    size_t taken;
};

/* Pushing hands a reference over, and popping hands it back; NULL when none is left. */
void entries_push(struct entries *entries, struct entry *entry);
struct entry *entries_pop(struct entries *entries);
void entries_free(struct entries *entries);

/* Whether `ids`, a run of entry_id, has this one. */
bool entry_ids_contain(struct span ids, const struct entry_id *id);
