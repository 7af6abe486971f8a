/* Sorts a request's options for nvcc. Most reach nvcc as the user gave them. */
#pragma once

#include "client/lib/base/error.h"
#include "proto/wire.h"

/* Start with zeros. */
struct nvcc_options {
    /* Lists. nvcc must get `quoted` first: an option in `passed` may take the next word for its
     * value, and give that to the shell bare. */
    struct buffer quoted;  /* macros and paths, one word each */
    struct buffer passed;  /* the rest */
    struct buffer targets; /* list: -arch, -code and -gencode, which the daemon resolves */
    bool is_relocatable, asks_for_link, asks_for_lto;
};

/* Refuses options that would have nvcc write other files, or do something else than compile, and
 * options that nvcc's shell would not keep as text. */
kcache_error *nvcc_options_sort(struct span words, struct nvcc_options *options);
void nvcc_options_free(struct nvcc_options *options);
