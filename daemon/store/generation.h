/*
 * How the daemons of one cache folder learn that what they keep in memory is no longer in the
 * store: whoever removes entries on request, or starts a new store, writes a new number to one
 * small file.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct generation {
    char *path;
    int fd;
    uint64_t number;
    uint64_t path_checked_ms;
};

void generation_open(struct generation *generation, const char *directory);
void generation_close(struct generation *generation);

/* Since the last call. A deleted or replaced folder is a change too. For the loop. */
bool generation_has_changed(struct generation *generation);

/* Safe on any thread. */
void generation_advance(const char *directory);
