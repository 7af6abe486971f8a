/* The inputs of a link, checked for all that nvJitLink would crash on or silently leave out. */
#pragma once

#include "daemon/compiler/jitlink.h"
#include "daemon/compiler/job_output.h"

/* A zeroed one is empty. It lasts as long as the worker. */
struct link_inputs {
    struct buffer items;    /* of struct link_input */
    struct symbols symbols; /* of all but the LTO-IR */
    bool has_ltoir;
    const char *empty_source; /* the name of the first source that has no bytes, or NULL */
};

static inline size_t link_inputs_count(const struct link_inputs *inputs) {
    return inputs->items.size / sizeof(struct link_input);
}

/* An archive adds each of its members. False, with a failure in `product`, for a bad input. */
bool link_inputs_add(struct link_inputs *inputs, struct span name, struct span bytes,
                     struct span arch, struct product *product);

/* If the log of a failed link shows that an input is for another arch, fails the product with that
 * input's name and both archs, and returns true. */
bool link_inputs_blame_arch(const struct link_inputs *inputs, struct span log, struct span arch,
                            struct product *product);
