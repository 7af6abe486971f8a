/* The ARG words of kcache launch. */
#pragma once

#include "client/cli/launch/array.h"

struct kernel_arg {
    const char *word;
    bool is_buffer;
    struct array array;
    const char *output_path; /* or NULL */
    uint64_t address;
    bool has_changed;
};

/* Reads `arg->word`, and any file that it names. KEEP_GOING, or the exit status after a report. */
int kernel_arg_read(struct kernel_arg *arg, bool as_json);

/* Writes the buffer to `arg->output_path`. 0 or -errno. */
int kernel_arg_save(const struct kernel_arg *arg);
