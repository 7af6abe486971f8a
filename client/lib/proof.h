/* Paths, and the stamps with which the daemon has accepted them. It never changes. */
#pragma once

#include <stdatomic.h>

#include "client/lib/files.h"

struct proof {
    atomic_uint references;
    struct span paths, stamps; /* after this struct */
};

/* Leaves out the frozen paths. NULL without memory. */
struct proof *proof_new(struct files *files, struct span paths, struct span stamps);
/* Both take NULL. */
struct proof *proof_ref(struct proof *proof);
void proof_unref(struct proof *proof);

/* Whether the files are still the same. */
bool proof_holds(const struct proof *proof, struct files *files);
