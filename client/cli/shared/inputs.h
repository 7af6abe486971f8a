/* The files that a command makes a module of. */
#pragma once

#include "client/cli/shared/output.h"

struct inputs {
    kcache_link_input *files;
    struct buffer *contents;
    size_t count;
};

/* Free them in either case. */
kcache_error *inputs_load(struct inputs *inputs, const char *const *paths, size_t count);
/* The same: KEEP_GOING, or the exit status after a report. */
int inputs_read(struct inputs *inputs, const char *const *paths, size_t count, bool as_json);
void inputs_free(struct inputs *inputs);

/* The first file is the source, and the rest are linked. */
void inputs_fill_request(const struct inputs *inputs, kcache_request *request);

/* A file of that name comes first. */
bool names_a_module_id(const char *word);
