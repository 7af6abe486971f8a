#include "client/lib/files/stamp_set.h"

#include <stdlib.h>

static struct stamp_set *copy(struct span paths, struct span stamps) {
    struct stamp_set *proof = malloc(sizeof *proof + paths.size + stamps.size);
    if (!proof)
        return NULL;
    char *bytes = (char *)(proof + 1);
    *proof = (struct stamp_set){
        1, span_of(memcpy(bytes, paths.data, paths.size), paths.size),
        span_of(memcpy(bytes + paths.size, stamps.data, stamps.size), stamps.size)};
    return proof;
}

struct stamp_set *stamp_set_new(struct files *files, struct span paths, struct span stamps) {
    SCOPED_BUFFER(thawed_paths);
    SCOPED_BUFFER(thawed_stamps);
    if (!files->frozen)
        return copy(paths, stamps);
    struct span stamp;
    wire_for_each (path, paths) {
        if (!stamps_next(&stamps, &stamp))
            return NULL;
        if (files_is_frozen(files, path))
            continue;
        wire_list_add(&thawed_paths, path);
        buffer_append(&thawed_stamps, stamp);
    }
    return thawed_paths.failed || thawed_stamps.failed
               ? NULL
               : copy(buffer_span(&thawed_paths), buffer_span(&thawed_stamps));
}

struct stamp_set *stamp_set_ref(struct stamp_set *proof) {
    if (proof)
        atomic_fetch_add(&proof->references, 1);
    return proof;
}

void stamp_set_unref(struct stamp_set *proof) {
    if (proof && atomic_fetch_sub(&proof->references, 1) == 1)
        free(proof);
}

bool stamp_set_holds(const struct stamp_set *proof, struct files *files) {
    SCOPED_BUFFER(stamps);
    files_stamp_query(files, proof->paths, &stamps, NULL);
    return !stamps.failed && span_equal(buffer_span(&stamps), proof->stamps);
}
