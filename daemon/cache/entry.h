/*
 * An entry is what came of running one job. It has three parts:
 *
 *   request    the canonical request: what was asked for
 *   manifest   the client's files that the job looked at, and what it found (manifest.h)
 *   body       the outputs, or the error
 *
 * One request can have several entries, because the same source compiles differently once a header
 * changes. An entry is served only to a client for whom its manifest holds. The entry's key is a
 * fast hash of the request alone, and finds all entries of that request. Its id is a digest of the
 * request and the stored manifest, and names this one entry on every daemon.
 *
 * A holder of an entry is a user who compiled it, imported it or got it as a hit. Holding decides
 * who sees the entry in listings and who is charged for its space, but not who may be served.
 *
 * An owner does restrict who may be served. Most entries have none. An entry gets an owner when it
 * comes from a bundle that the daemon cannot trust, and it then serves that one user.
 *
 * A stub is an entry without its request and body. The store returns stubs first, so that a large
 * body is loaded only after its manifest is known to hold.
 *
 * The three parts never change, so other threads may read them while the event loop holds a
 * reference. Only the loop may use the reference count, the holders and the links of an entry that
 * it knows.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/alloc.h"
#include "daemon/base/digest.h"
#include "proto/messages.h"
#include "util/list.h"
#include "util/map.h"
#include "util/vector.h"

struct entry_id {
    unsigned char bytes[MODULE_ID_BYTES];
};

enum entry_kind {
    ENTRY_MODULE, /* `body` is a list of named outputs (proto/outputs.h) */
    ENTRY_STUB,
    /* For the rest, `body` is an error_message. */
    ENTRY_COMPILE_ERROR,     /* it would recur, so it is cached like a module */
    ENTRY_FAILURE,           /* the waiters of its compile get it, but it is never cached */
    ENTRY_TRANSIENT_FAILURE, /* the request did not cause it, so a retry may succeed */
};

#define NO_OWNER ((uid_t)-1)

struct entry {
    unsigned references;
    enum entry_kind kind;
    struct entry_id id;
    struct key key;
    struct span request;
    struct span stored_manifest; /* `manifest`, perhaps after a mark (see entry_append_owner) */
    uid_t owner;                 /* or NO_OWNER */
    struct span manifest;
    struct digest manifest_digest;
    struct span body;
    int body_fd; /* a sealed memfd with a large module's body, for clients to map; or -1 */
    /* Lists within the body that a reply can omit if the client has them from an earlier reply. All
     * are empty unless the list of headers is long and the rest of the body is small. */
    struct shared_field {
        struct span bytes;
        struct key key;
    } shared_fields[SHARED_LISTS];
    uint64_t compile_us;
    uint64_t created_us;
    VECTOR(uid_t) holders;

    struct map_node by_key, by_id; /* these and `recency` link the entry into the memory cache */
    struct list recency;
};

struct entry_id entry_id_of(struct digest request_digest, struct span stored_manifest);

/* A stored manifest may start with one mark, which gives its entry an owner or makes it a compile
 * error. Call one of these on an empty buffer, and then append the manifest. */
void entry_append_owner(struct buffer *stored_manifest, uid_t owner);
void entry_append_error_mark(struct buffer *stored_manifest);

/* Returns ENTRY_COMPILE_ERROR if the manifest has the error mark, and otherwise ENTRY_MODULE. */
enum entry_kind entry_kind_of(struct span stored_manifest);

/* Whether the memory cache and the store may keep the entry. */
static inline bool entry_is_result(const struct entry *entry) {
    return entry->kind == ENTRY_MODULE || entry->kind == ENTRY_COMPILE_ERROR;
}

/* Copies the spans into an entry with one reference, on any thread. The caller sets the id, the key
 * and the times. */
struct entry *entry_new(enum entry_kind kind, struct span request, struct span stored_manifest,
                        struct span body);
/* Like entry_new, but also computes the id and the key, and sets `created_us` to the present. */
struct entry *entry_new_identified(enum entry_kind kind, struct span request,
                                   struct span stored_manifest, struct span body);
struct entry *entry_ref(struct entry *entry);
void entry_unref(struct entry *entry); /* takes NULL */

bool entry_is_held_by(const struct entry *entry, uid_t user);
/* Returns false if the user was a holder already. */
bool entry_add_holder(struct entry *entry, uid_t user);

/* A queue of entries, which has a reference to each. A zeroed queue is empty. */
struct entries {
    VECTOR(struct entry *) pointers;
    size_t taken; /* how many of the pointers have been popped */
};

/* Pushing takes the caller's reference. Popping gives it back, or returns NULL at the end. */
void entries_push(struct entries *entries, struct entry *entry);
struct entry *entries_pop(struct entries *entries);
void entries_free(struct entries *entries);

/* Whether `ids`, the bytes of an array of entry_id, contains `id`. */
bool entry_ids_contain(struct span ids, const struct entry_id *id);
