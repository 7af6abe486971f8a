/* The pieces of a request's in-memory headers, which proto/virtual_paths.h explains. */
#pragma once

#include "client/lib/files/stamp.h"
#include "proto/virtual_paths.h"
#include "util/map.h"
#include "util/vector.h"

struct piece {
    struct map_node node;
    struct key key;
    struct span bytes; /* borrowed from the caller's request */
};
typedef VECTOR(struct piece) piece_vector;

/* Cuts `text` into pieces. Appends each to `pieces`, and its name to `names`. */
void pieces_cut(struct span text, piece_vector *pieces, struct buffer *names);

/* Adds the pieces to `index`. `pieces` must not change while `index` is in use. */
void pieces_index(piece_vector *pieces, struct map *index);

/* False unless `path` names a piece. An unknown piece is absent. `contents` may be NULL. */
bool pieces_status(const struct map *index, struct span path, struct file_status *status,
                   struct buffer *contents);
