/* The command line of kcache compile. Each line of a list for kcache warm has the same syntax. */
#pragma once

#include "client/cli/shared/options.h"

/* The strings are borrowed from argv. */
struct compile_arguments {
    const char *output_path;
    kcache_output output;
    bool as_json;
    word_vector files; /* the source, then the files to link with it */
    word_vector kernels, options, any_names;
    kcache_request request; /* points into those vectors, and lacks the files' contents */
};

extern const char *const output_names[];

/* Start with zeroed `arguments`, and free them whatever the status is. */
int compile_arguments_read(struct compile_arguments *arguments, char **argv);
void compile_arguments_free(struct compile_arguments *arguments);
