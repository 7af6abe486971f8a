/* The command line of kcache launch. */
#pragma once

#include "client/cli/launch/kernel_args.h"
#include "client/cli/shared/output.h"

struct launch_arguments {
    const char *kernel, *arch;
    kcache_launch_options options;
    kcache_gpu_options gpu_options;
    bool as_json;
    const char *const *compile_options;
    size_t compile_option_count;
    /* Each has room for all of argv. The first file is FILE or ID, and the rest are linked. */
    const char **files, **outputs;
    struct kernel_arg *args;
    size_t file_count, output_count, arg_count;
};

/* KEEP_GOING, or the exit status. Reads the files of the ARGs too. */
int launch_arguments_read(struct launch_arguments *arguments, int argc, char **argv);
void launch_arguments_free(struct launch_arguments *arguments);
