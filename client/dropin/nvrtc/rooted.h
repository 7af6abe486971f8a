/* A program's name, options and working directory, spelled with roots (client/lib/files/roots.h).
 */
#pragma once

#include "client/dropin/nvrtc/program.h"
#include "client/lib/encode.h"
#include "client/lib/files/roots.h"

/* A zeroed one is empty. */
struct rooted {
    struct roots roots; /* these point into the program and the options */
    struct buffer name;
    struct buffer options;             /* list */
    struct buffer workdir_spelling[2]; /* what `workdir` points to, if it is beneath a root */
    struct workdir workdir;
};

/* `options`, of char *, stand for the program's. With `is_exact`, or where no root is safe, it has
 * the program's own spelling and no roots. False without memory. */
bool rooted_init(struct rooted *rooted, const struct program *program, const struct buffer *options,
                 bool is_exact);
void rooted_free(struct rooted *rooted);
