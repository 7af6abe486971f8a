/* The file that export writes and import reads. docs/store.md has its layout. */
#pragma once

#include <xxhash.h>

#include "proto/buffer.h"

/* Functions that return int give 0 or -errno. */
struct bundle_writer {
    int fd;
    XXH3_state_t *checksum;
    uint64_t count, bytes;
};

void bundle_writer_free(struct bundle_writer *writer);

/* Takes a list of packed entries. */
int bundle_add(struct bundle_writer *writer, struct span entries);
/* Drops what was added, which a pipe cannot. */
int bundle_start_over(struct bundle_writer *writer);
int bundle_finish(struct bundle_writer *writer);

struct bundle {
    struct span entries; /* list */
    uint64_t count;
};

bool bundle_starts(struct span bytes);

/* Checks all of it. Returns NULL, or what is wrong with it and the cure, to follow its name. */
const char *bundle_read(struct span file, struct bundle *bundle);
