/* The file that export writes and import reads. docs/store.md has its layout. */
#pragma once

#include <xxhash.h>

#include "util/buffer.h"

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

/* Follows a bundle that arrives in pieces. A zeroed one is at the start. */
struct bundle_scanner {
    bool is_past_header;
    uint64_t to_skip;  /* of the present entry */
    uint64_t trailing; /* bytes since the last entry, once no other can follow */
    char start[16];    /* of the header or of an entry, as far as it has come */
    size_t start_size;
};

/* Takes the next bytes. False once nothing that follows could make them a bundle. */
bool bundle_scan(struct bundle_scanner *scanner, struct span bytes);

/* Checks all of it. Returns NULL, or what is wrong with it and the cure, to follow its name. */
const char *bundle_read(struct span file, struct bundle *bundle);
