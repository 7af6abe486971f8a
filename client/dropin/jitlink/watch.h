/*
 * A watch records what nvJitLink does during a call, beyond reading arguments and giving results.
 *
 * The library reports some problems, such as a duplicate definition, only on standard error, while
 * the call succeeds. A stored outcome would lose that message, so such a step is not stored.
 *
 * Up to release 13.0 at least, the library also writes into the cubin the size and modification
 * time of each source file that an input's line table names. A stamp is a line of text with those
 * facts about one file. Stamps become part of the link's history.
 */
#pragma once

#include "util/buffer.h"

struct link_watch {
    const char *input_path; /* a file that the call is expected to read, or NULL */
    bool has_side_effects;  /* it printed, opened another file or asked for the working directory */
    struct buffer paths;    /* wire list of the other files that it called stat for */
    struct buffer stamps;   /* the stamps of those files */
    uint64_t unwatched_events_before;
};

/* Routes some of the library's calls to libc through the drop-in, which passes them all on. */
bool watch_install(void *library);

/* Between these two calls, what the library does in this thread is recorded in `watch`. */
void watch_begin(struct link_watch *watch);
void watch_end(struct link_watch *watch);

void watch_free(struct link_watch *watch);

/* Appends the present stamp of each file in the wire list `paths`. */
void watch_append_stamps(struct buffer *stamps, struct span paths);
