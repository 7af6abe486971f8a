/*
 * The temporary folder of one compile by nvcc, which reads and writes only files.
 *
 * The folder is named for the compile, as a run that makes relocatable code or debug information
 * hits only with the very same paths. Equal compiles take turns in it, under a lock. Where that
 * folder cannot be had, a random one serves.
 *
 * If the file that the request names holds the request's source, nvcc reads that file, and so does
 * all that it does on a command line. Otherwise it reads a copy, beside the in-memory headers.
 */
#pragma once

#include "client/lib/base/error.h"
#include "proto/wire.h"
#include "util/fast_hash.h"

/* Start with zeros. */
struct workspace {
    struct buffer root;
    int lock;              /* a descriptor of the root; negative for a random folder */
    struct buffer sources; /* the folder within the root for a copy and its headers */
    struct buffer input;   /* the file to compile */
    struct buffer options; /* list: the options that this input needs, before the user's */
    struct buffer last_options;
};

/* Returns $TMPDIR, or "/tmp" if that is unset or nvcc cannot use it. */
const char *workspace_base(void);

/* `key` chooses the folder. It need not be unique: compiles with one key only wait for each other.
 */
kcache_error *workspace_create(struct workspace *workspace, struct key key, uint64_t deadline);

/* Removes the folder. */
void workspace_free(struct workspace *workspace);

/* Sets the input and its options. `ending` is text to follow the source. */
kcache_error *workspace_set_source(struct workspace *workspace, struct span name,
                                   struct span source, struct span ending,
                                   const kcache_request *request);

/* Sets `path` to that of a file in the root, and returns it. */
const char *workspace_path(const struct workspace *workspace, const char *name,
                           struct buffer *path);
kcache_error *workspace_write(const struct workspace *workspace, const char *name,
                              struct span contents);

/* Appends a file of the root to `contents`, and removes the file. A missing file is empty. */
kcache_error *workspace_take(const struct workspace *workspace, const char *name,
                             struct buffer *contents);

/* Appends `text` without the workspace's folders, which differ in each compile. */
void workspace_strip_paths(const struct workspace *workspace, struct span text, struct buffer *out);
