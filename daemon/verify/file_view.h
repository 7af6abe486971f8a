/*
 * One client's view of the file system, for the length of one request. The daemon opens none of
 * its files: it asks the client, which looks with its own rights in its own mount namespace.
 *
 * A view does one thing at a time. Callbacks come from the loop, and may free the view.
 */
#pragma once

#include "daemon/base/endpoint.h"
#include "daemon/base/work_queue.h"
#include "daemon/cache/manifest.h"
#include "daemon/verify/file_cache.h"

enum verdict { VERDICT_PENDING, VERDICT_HOLDS, VERDICT_DIFFERS };

typedef void (*verdict_callback)(void *owner, enum verdict verdict);
typedef void (*file_view_was_read)(void *owner, const struct reported_file *seen,
                                   struct span contents);
typedef void (*file_view_settled)(void *owner);

/* What all views share. */
struct file_view_services {
    struct file_cache files;
    struct work_queue hashing;
    uint64_t received_bytes; /* of headers, from all clients */
};

/* The paths that a connection's compiles have read, and its next will likely read. Starts zeroed.
 */
struct prefetch_paths {
    struct map known;
    struct buffer paths; /* a list, no longer than one question takes */
};

void prefetch_paths_add(struct prefetch_paths *prefetch, struct span path);
void prefetch_paths_free(struct prefetch_paths *prefetch);

struct file_view_options {
    struct endpoint *endpoint;
    uint32_t request_id;
    uid_t user;
    bool mtimes_count;
    struct prefetch_paths *prefetch_paths; /* the connection's */
};

struct file_view *file_view_new(struct file_view_services *services,
                                struct file_view_options options);
void file_view_free(struct file_view *view);

/*
 * Does the manifest hold here? If the verdict is pending, `done` gives it later, and the manifest
 * must last until then. A path can give away the private header that named it, so unless the user
 * `knows_paths`, each is revealed only when all before it have matched.
 */
enum verdict file_view_check(struct file_view *view, struct span manifest, bool knows_paths,
                             verdict_callback done, void *owner);

/* Where and how the last check differed. Equal for views that differ in the same way. */
struct key file_view_difference(const struct file_view *view);
/* The same in words, while that check's manifest lasts. */
void file_view_explain_difference(const struct file_view *view, struct buffer *out);

/*
 * For a manifest that this view has just checked or fed: appends its paths, and the stamps that
 * stand for what it says. False if some file has no stamp that can be trusted.
 */
bool file_view_list_stamps(const struct file_view *view, struct span manifest, struct buffer *paths,
                           struct buffer *stamps);

/* Hands over how the last check numbered this client's files. */
struct file_numbering file_view_take_numbering(struct file_view *view);

/* A list of paths that will be read. */
void file_view_expect(struct file_view *view, struct span paths);

/*
 * The first read asks about the expected paths and all of the connection's habits at once. What
 * that shows to be absent or unchanged needs no question of its own, and `done` is then called
 * before this returns.
 */
void file_view_read(struct file_view *view, struct span path, file_view_was_read done, void *owner);

/*
 * Drops the check or read under way and all that was seen. Returns true if the view is ready for
 * more; otherwise `done` says when the client has caught up.
 */
bool file_view_reset(struct file_view *view, file_view_settled done, void *owner);

/* Takes a files_message. False if it is malformed or was not asked for. */
bool file_view_take_answer(struct file_view *view, struct span payload);
