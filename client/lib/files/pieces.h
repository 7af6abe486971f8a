/* The pieces of a request's in-memory headers, which proto/virtual_paths.h explains. */
#pragma once

#include "client/lib/files/stamp.h"
#include "proto/virtual_paths.h"
#include "util/map.h"

struct piece {
    struct map_node node;
    struct key key;
    struct span bytes; /* the caller's, which last as long as its call */
};

/* Appends a struct piece to `pieces` for each part of `text`, and its name to `names`. */
void pieces_cut(struct span text, struct buffer *pieces, struct buffer *names);

/* `pieces` must not change while `index` is in use. */
void pieces_index(struct buffer *pieces, struct map *index);

/* False unless `path` is a piece's. One that is not in the index is absent. `contents` may be NULL.
 */
bool pieces_sight(const struct map *index, struct span path, struct file_status *file_status,
                  struct buffer *contents);
