/* Many requests share one cache entry. Personalizing adds what belongs to one request: its notes,
 * its explanation, and its any-names in place of the placeholders (ANY_NAME_FORMAT). */
#pragma once

#include "client/lib/module.h"

struct personalization {
    struct span notes, explanation;
    const char *const *any_names;
    size_t any_name_count;
};

/* Changes the module in place, so the caller must not have handed it out yet. */
kcache_error *module_personalize(kcache_module *module, const struct personalization *extras);

/* Returns a new error, and leaves `error` to the caller. */
kcache_error *error_personalized(const kcache_error *error, const struct personalization *extras);
