/* Adds to an entry, which many requests share, what belongs to one of them. */
#pragma once

#include "client/lib/module.h"

struct amendment {
    struct span notes;
    struct span explanation;
    const char *const *any_names; /* these take the place of the fixed names that stood for them */
    size_t any_name_count;
};

/* The module must not have been handed out yet. */
kcache_error *module_personalize(kcache_module *module, const struct amendment *amendment);

/* A new error. */
kcache_error *error_personalized(const kcache_error *error, const struct amendment *amendment);
