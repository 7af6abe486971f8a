/* A root is a folder whose location is an accident, such as a temporary folder or a venv's
 * site-packages. A request names its Nth root "/kcache-root-N", so that the same code hits from
 * another such folder. client/lib/files/roots.h maps the paths. This file decides which of a
 * program's folders can safely be roots, and rewrites its name, options and working directory. */
#pragma once

#include "client/dropin/nvrtc/program.h"
#include "client/lib/encode.h"
#include "client/lib/files/roots.h"

struct rooted_paths {
    struct roots roots; /* they point into the program and the options */
    struct buffer name;
    struct buffer options;          /* a wire list */
    struct buffer workdir_texts[2]; /* the rewritten paths that `workdir` points to */
    struct workdir workdir;
};

/* Fills in a zeroed `rooted`, with `options` in place of the program's own. With `is_exact`, or
 * where no root is safe, the paths stay as they are. False without memory. */
bool rooted_paths_init(struct rooted_paths *rooted, const struct program *program,
                       const string_vector *options, bool is_exact);
void rooted_paths_free(struct rooted_paths *rooted);
