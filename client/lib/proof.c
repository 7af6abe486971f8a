#include "client/lib/proof.h"

#include <stdlib.h>

static struct proof *copy(struct span paths, struct span stamps) {
    struct proof *proof = malloc(sizeof *proof + paths.size + stamps.size);
    if (!proof)
        return NULL;
    char *bytes = (char *)(proof + 1);
    *proof =
        (struct proof){1, span_of(memcpy(bytes, paths.data, paths.size), paths.size),
                       span_of(memcpy(bytes + paths.size, stamps.data, stamps.size), stamps.size)};
    return proof;
}

struct proof *proof_new(struct files *files, struct span paths, struct span stamps) {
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

struct proof *proof_ref(struct proof *proof) {
    if (proof)
        atomic_fetch_add(&proof->references, 1);
    return proof;
}

void proof_unref(struct proof *proof) {
    if (proof && atomic_fetch_sub(&proof->references, 1) == 1)
        free(proof);
}

bool proof_holds(const struct proof *proof, struct files *files) {
    SCOPED_BUFFER(stamps);
    files_survey(files, proof->paths, &stamps, NULL);
    return !stamps.failed && span_equal(buffer_span(&stamps), proof->stamps);
}
