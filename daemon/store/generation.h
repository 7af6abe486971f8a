/* Tells the daemons that share a cache folder when to empty their memory caches. The generation is
 * a number in a small file, which every daemon watches. A daemon changes the number when it removes
 * entries on a user's request, or starts a new store. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct generation {
    const char *directory; /* borrowed */
    char *path;
    int fd;
    int watch;  /* an inotify descriptor, readable from a change until its acknowledgement */
    int anchor; /* see daemon/base/watch_anchor.h */
    uint64_t number;
    uint64_t path_checked_ms;
};

void generation_open(struct generation *generation, const char *directory);
void generation_close(struct generation *generation);

/* Call these two on the loop. A deleted or replaced folder also counts as a change. */
bool generation_has_changed(struct generation *generation);
void generation_acknowledge(struct generation *generation);

/* Writes a new number. This is safe on any thread. */
void generation_advance(const char *directory);
