/* Paths, and the stamps with which the daemon has accepted them. It never changes. */
#pragma once

#include <stdatomic.h>

#include "client/lib/files/files.h"

struct stamp_set {
    atomic_uint references;
    struct span paths, stamps; /* after this struct */
};

/* Leaves out the frozen paths. NULL without memory. */
struct stamp_set *stamp_set_new(struct files *files, struct span paths, struct span stamps);
/* Both take NULL. */
struct stamp_set *stamp_set_ref(struct stamp_set *proof);
void stamp_set_unref(struct stamp_set *proof);

/* Whether the files are still the same. */
bool stamp_set_holds(const struct stamp_set *proof, struct files *files);
