/*
 * A bundle is the file that kcache export writes and kcache import reads: a header, a wire list of
 * entries as the daemon packed them, and a trailer with their count and a checksum. docs/store.md
 * has the layout.
 */
#pragma once

#include <xxhash.h>

#include "util/buffer.h"

/* Set `fd`, which is borrowed, and zero the rest. The writer's functions return 0 or -errno. */
struct bundle_writer {
    int fd;
    XXH3_state_t *checksum;
    uint64_t count, bytes;
};

void bundle_writer_free(struct bundle_writer *writer);

/* `entries` is a wire list of packed entries. */
int bundle_add(struct bundle_writer *writer, struct span entries);
/* Discards what was written. On a pipe that fails with -ESPIPE, unless nothing was written. */
int bundle_start_over(struct bundle_writer *writer);
int bundle_finish(struct bundle_writer *writer);

struct bundle {
    struct span entries; /* a wire list that points into the file */
    uint64_t count;
};

bool bundle_starts(struct span bytes);

/* Checks the framing of a bundle that arrives in pieces. Start with a zeroed scanner. */
struct bundle_scanner {
    bool is_past_header;
    uint64_t to_skip;  /* bytes left of the current entry */
    uint64_t trailing; /* bytes since the last entry, once no other entry can follow */
    char start[16];    /* the first bytes of the header or of an entry */
    size_t start_size;
};

/* Takes the next piece. Returns false once the bytes so far cannot be the start of a bundle. */
bool bundle_scan(struct bundle_scanner *scanner, struct span bytes);

/* Checks a whole file. Returns NULL, or a problem and a hint to print after the file's name. */
const char *bundle_read(struct span file, struct bundle *bundle);
