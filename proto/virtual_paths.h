/* Paths that name nothing on disk. The compiler and the daemon treat them like any other path, so
 * manifests record them and every hit checks them. Only the client knows what they mean. */
#pragma once

#include "util/fast_hash.h"

/* With a digit after it, this stands for a client's folder: see client/lib/files/roots.h. */
#define ROOT_PREFIX "/kcache-root-"

/* Large in-memory headers travel in pieces, which the client offers as files. A piece's name is the
 * key of its bytes in hex. In the request, such a header's text is its pieces' names in a row. So
 * the daemon receives only the pieces that it lacks, and the store keeps only their digests. */
#define PIECE_PREFIX "/.kcache-piece/"

enum { PIECE_BYTES = 4 << 20, PIECE_NAME_BYTES = 2 * sizeof(struct key) };

struct piece_path {
    char text[sizeof PIECE_PREFIX + PIECE_NAME_BYTES];
};

/* Takes the first name off `names`, and gives its path. False if no whole name is left. */
static inline bool piece_next(struct span *names, struct piece_path *path) {
    if (names->size < PIECE_NAME_BYTES)
        return false;
    *path = (struct piece_path){PIECE_PREFIX};
    memcpy(path->text + strlen(PIECE_PREFIX), names->data, PIECE_NAME_BYTES);
    *names = span_skip(*names, PIECE_NAME_BYTES);
    return true;
}
