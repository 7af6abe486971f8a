/* The daemon opens no file of a client's: it asks, and this module answers. A path names a file on
 * disk or a folder's list of names (stamp.h), or a part of an in-memory header (pieces.h). It may
 * be spelled relative to a root (roots.h), or lie in a frozen folder (frozen.h). */
#pragma once

#include <stdatomic.h>

#include "client/lib/files/frozen.h"
#include "client/lib/files/pieces.h"
#include "client/lib/files/roots.h"
#include "proto/revalidation.h"

/* Answers for the paths of a program run's manifest, which only the launcher can read. */
struct observer {
    /* Comes before each question. What the observer has seen until then may have changed. */
    void (*begin)(struct observer *observer);
    /* Fills in `file`, whose spans last until the next call. It has contents only if asked to. */
    void (*observe)(struct observer *observer, struct span path, bool wants_contents,
                    struct file_record *file);
    /* Answers a stamp query. It may be observer_get_stamps. */
    void (*get_stamps)(struct observer *observer, struct span paths, struct buffer *stamps);
};

/* Observes the paths one after another, and appends their stamps (proto/revalidation.h). */
void observer_get_stamps(struct observer *observer, struct span paths, struct buffer *stamps);

/* The state of one exchange. A zeroed struct has no frozen folders, roots or pieces. */
struct files {
    struct frozen *frozen;     /* or NULL */
    struct buffer workdir;     /* empty unless there are frozen folders */
    const struct roots *roots; /* or NULL */
    struct observer *observer; /* if not NULL, it answers for every path */
    struct map pieces;         /* of struct piece */
    struct buffer name;        /* scratch space for an absolute path */
};

void files_begin(struct files *files, struct frozen *frozen);
void files_end(struct files *files);

/* Appends a file_record for each of the question's paths, or for as many as fit in one answer. */
void files_answer(struct files *files, const struct question_message *question,
                  struct buffer *records);

/* Appends each path's stamp to `stamps`. If `frozen` is not NULL and any path is frozen, fills it
 * with a byte for each path: 1 if the path is frozen. */
void files_get_stamps(struct files *files, struct span paths, struct buffer *stamps,
                      struct buffer *frozen);

/* The paths that a module depends on, with their stamps when the daemon sent it. Immutable. */
struct stamp_set {
    atomic_uint references;
    struct span paths, stamps; /* stored after this struct */
};

/* Copies the paths that are not frozen. NULL if memory has run out or `stamps` is too short. */
struct stamp_set *stamp_set_new(struct files *files, struct span paths, struct span stamps);
/* Both accept NULL. */
struct stamp_set *stamp_set_ref(struct stamp_set *set);
void stamp_set_unref(struct stamp_set *set);

/* Whether every path still has its stamp. */
bool stamp_set_is_current(const struct stamp_set *set, struct files *files);
