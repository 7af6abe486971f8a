/* The command line of kcache compile. */
#pragma once

#include "client/cli/shared/output.h"

struct compile_arguments {
    const char *output_path;
    kcache_output output;
    bool as_json;
    kcache_request request; /* without its source and link inputs */
    /* Each has room for all of argv. The first file is the source, and the rest are linked. */
    const char **files, **kernels, **options, **any_names;
    size_t file_count;
};

extern const char *const output_names[];

/* KEEP_GOING, or the exit status. */
int compile_arguments_read(struct compile_arguments *arguments, int argc, char **argv);
void compile_arguments_free(struct compile_arguments *arguments);
