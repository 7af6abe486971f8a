/* Reads the files that a command compiles or links. The path "-" means standard input. */
#pragma once

#include "client/cli/shared/options.h"

struct inputs {
    kcache_link_input *files;
    struct buffer *contents; /* the bytes that `files` point to */
    size_t count;
};

kcache_code input_read(const char *path, struct buffer *contents);

/* The caller frees `inputs` even after a failure. `paths` must not be empty. */
kcache_code inputs_read(struct inputs *inputs, const word_vector *paths);
void inputs_free(struct inputs *inputs);

/* Makes the first file the request's source, and links the rest. The request borrows them. */
void inputs_fill_request(const struct inputs *inputs, kcache_request *request);
