#include "client/lib/files/pieces.h"

#include "util/text.h"

void pieces_cut(struct span text, piece_vector *pieces, struct buffer *names) {
    while (text.size > 0) {
        struct span bytes = span_of(text.data, text.size < PIECE_BYTES ? text.size : PIECE_BYTES);
        struct piece piece = {.key = fast_hash_of(bytes), .bytes = bytes};
        vector_push(pieces, piece);
        text_append_hex(names, BYTES_OF(piece.key));
        text = span_skip(text, bytes.size);
    }
}

void pieces_index(piece_vector *pieces, struct map *index) {
    vector_for_each (piece, pieces) {
        if (!map_find(index, BYTES_OF(piece->key)))
            map_insert(index, &piece->node, BYTES_OF(piece->key));
    }
}

/* A piece's hash serves as its stamp. A user could forge a collision, but the daemon believes a
 * stamp only for the user who sent it, and puts its own digest of the bytes in the manifest. */
bool pieces_status(const struct map *index, struct span path, struct file_status *status,
                   struct buffer *contents) {
    struct key key;
    if (!span_strip(&path, PIECE_PREFIX))
        return false;
    const struct piece *piece = text_parse_hex(path.data, key.bytes, sizeof key.bytes)
                                    ? (const struct piece *)map_find(index, BYTES_OF(key))
                                    : NULL;
    *status =
        (struct file_status){.state = piece ? FILE_REGULAR : FILE_ABSENT, .is_trusted = piece};
    if (!piece)
        return true;
    _Static_assert(sizeof status->stamp.identity == sizeof key, "a key fills an identity");
    memcpy(&status->stamp.identity, &key, sizeof key);
    status->stamp.size = piece->bytes.size;
    if (contents)
        buffer_append(contents, piece->bytes);
    return true;
}
