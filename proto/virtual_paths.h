/*
 * Paths that name nothing on disk. The compiler and the daemon treat them like any other, so they
 * stand in manifests and are checked on every hit. Only the client knows what they mean.
 */
#pragma once

#include "util/fast_hash.h"

/* With one digit after it, this stands for a folder of the client's: see client/lib/files/roots.h.
 */
#define ROOT_PREFIX "/kcache-root-"

/*
 * Large in-memory headers travel in pieces, which the client offers as files. A piece's name is the
 * key of its bytes in hex, and in the request a header's text is the names of its pieces in a row.
 * The daemon so receives a piece only if it lacks those bytes, and the store keeps only a digest.
 */
#define PIECE_PREFIX "/.kcache-piece/"

enum { PIECE_BYTES = 4 << 20, PIECE_NAME_BYTES = 2 * sizeof(struct key) };

struct piece_path {
    char text[sizeof PIECE_PREFIX + PIECE_NAME_BYTES];
};

/* Takes the first name off `names`. False if no whole one is left. */
static inline bool piece_next(struct span *names, struct piece_path *path) {
    if (names->size < PIECE_NAME_BYTES)
        return false;
    *path = (struct piece_path){PIECE_PREFIX};
    memcpy(path->text + strlen(PIECE_PREFIX), names->data, PIECE_NAME_BYTES);
    *names = span_skip(*names, PIECE_NAME_BYTES);
    return true;
}
