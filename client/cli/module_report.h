/* A compile's result, for people and for programs. `seconds` is how long the request took. */
#pragma once

#include "client/cli/output.h"

/* The log goes to standard error, and the rest to `stream`. */
void module_print_summary(FILE *stream, const char *name, const kcache_module *module,
                          double seconds);
void module_print_json(const kcache_module *module, double seconds);
