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
    int watch; /* inotify: ready from a change until it is acknowledged */
    int anchor;
    uint64_t number;
    uint64_t path_checked_ms;
};

void generation_open(struct generation *generation, const char *directory);
void generation_close(struct generation *generation);

/* A deleted or replaced folder is a change too. These two are for the loop. */
bool generation_has_changed(struct generation *generation);
void generation_acknowledge(struct generation *generation, const char *directory);

/* Safe on any thread. */
void generation_advance(const char *directory);
