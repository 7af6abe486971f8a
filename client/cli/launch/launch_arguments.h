/* The command line of kcache launch. */
#pragma once

#include "client/cli/launch/element.h"
#include "client/cli/shared/options.h"

/* One argument for the kernel. The usage text in launch_arguments.c lists its forms. */
struct kernel_arg {
    const char *word; /* as the user typed it */
    bool is_buffer;
    struct array array;      /* has no type if the argument is a struct's bytes */
    const char *output_path; /* or NULL */
    uint64_t address;        /* of the buffer on the GPU */
    bool has_changed;        /* whether the kernel changed the buffer */
};

/* The strings are borrowed from argv. */
struct launch_arguments {
    word_vector files; /* FILE or ID, then the files to link with it */
    const char *kernel, *arch;
    VECTOR(struct kernel_arg) args;
    kcache_launch_options options;
    kcache_gpu_options gpu_options;
    bool as_json;
    word_vector compile_options;
    uint64_t compiler_flag; /* for the request */
};

/* Also reads the files that the ARGs name. Free `arguments` whatever the status is. */
int launch_arguments_read(struct launch_arguments *arguments, char **argv);
void launch_arguments_free(struct launch_arguments *arguments);

/* Appends a warning for each argument whose type contradicts the kernel's signature. It checks only
 * numbers, and pointers or references to them. An extern "C" kernel has no signature to check. */
void append_type_warnings(struct buffer *out, const kcache_kernel *kernel,
                          const struct launch_arguments *arguments);
