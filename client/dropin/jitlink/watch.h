/*
 * Sees what nvJitLink does during a call beyond reading its arguments and giving its results.
 *
 * It reports some problems, such as a duplicate definition, on standard error alone, while the call
 * succeeds. A stored result would lose that message. And up to release 13.0 at least, it writes the
 * current size and time of each source file that an input's line table names into the cubin.
 */
#pragma once

#include "util/buffer.h"

struct watch {
    const char *input_path; /* a file that the call is expected to read, or NULL */
    bool has_side_effects;  /* it printed, opened another file or asked for the working directory */
    struct buffer paths;    /* list of the other files whose size and time it asked for */
    struct buffer stamps;   /* what it was told of those files, as stamps_append puts it */
    uint64_t strays_before;
};

/* Routes some of the library's calls to libc through the drop-in, which passes them all on. */
bool watch_install(void *library);

/* These two bracket calls that this thread makes. */
void watch_begin(struct watch *watch);
void watch_end(struct watch *watch);

void watch_free(struct watch *watch);

/* Appends a line for each file in the list, with its present size and time. */
void stamps_append(struct buffer *stamps, struct span paths);
