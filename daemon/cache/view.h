/*
 * One client's view of the file system, for the length of one request. The daemon opens none of
 * its files: it asks the client, which looks with its own rights in its own mount namespace.
 *
 * A view does one thing at a time. Callbacks come from the loop, and may free the view.
 */
#pragma once

#include "daemon/base/link.h"
#include "daemon/base/task.h"
#include "daemon/cache/checklists.h"
#include "daemon/cache/contents.h"
#include "daemon/cache/habits.h"
#include "daemon/cache/manifest.h"
#include "daemon/cache/stamps.h"

enum verdict { VERDICT_PENDING, VERDICT_HOLDS, VERDICT_DIFFERS };

typedef void (*view_checked)(void *owner, enum verdict verdict);
typedef void (*view_was_read)(void *owner, const struct observation *seen, struct span contents);
typedef void (*view_settled)(void *owner);

/* What all views share. */
struct view_services {
    struct stamps stamps;
    struct checklists checklists;
    struct contents contents;
    struct lane hashing;
    uint64_t received_bytes; /* of headers, from all clients */
};

struct view_options {
    struct link *link;
    uint32_t request_id;
    uid_t user;
    bool mtimes_count;
    struct habits *habits; /* the connection's */
};

struct view *view_new(struct view_services *services, struct view_options options);
void view_free(struct view *view);

/*
 * Does the manifest hold here? If the verdict is pending, `done` gives it later, and the manifest
 * must last until then. A path can give away the private header that named it, so unless the user
 * `knows_paths`, each is revealed only when all before it have matched.
 */
enum verdict view_check(struct view *view, struct span manifest, bool knows_paths,
                        view_checked done, void *owner);

/* Where and how the last check differed. Equal for views that differ in the same way. */
struct key view_difference(const struct view *view);
/* The same in words, while that check's manifest lasts. */
void view_explain_difference(const struct view *view, struct buffer *out);

/*
 * For a manifest that this view has just checked or fed: appends its paths, and the stamps that
 * stand for what it says. False if some file has no stamp that can be trusted.
 */
bool view_list_stamps(const struct view *view, struct span manifest, struct buffer *paths,
                      struct buffer *stamps);

/* Hands over how the last check numbered this client's files. */
struct file_numbering view_take_numbering(struct view *view);

/* A list of paths that will be read. */
void view_expect(struct view *view, struct span paths);

/*
 * The first read asks about the expected paths and all of the connection's habits at once. What
 * that shows to be absent or unchanged needs no question of its own, and `done` is then called
 * before this returns.
 */
void view_read(struct view *view, struct span path, view_was_read done, void *owner);

/*
 * Drops the check or read under way and all that was seen. Returns true if the view is ready for
 * more; otherwise `done` says when the client has caught up.
 */
bool view_reset(struct view *view, view_settled done, void *owner);

/* Takes a files_message. False if it is malformed or was not asked for. */
bool view_take_answer(struct view *view, struct span payload);
