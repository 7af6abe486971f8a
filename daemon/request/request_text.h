/* Brings the text of a request into the one form that it is compiled and compared in. */
#pragma once

#include "proto/messages.h"

/* Holds what had to be rewritten. A zeroed one is ready. */
struct request_text {
    struct buffer source, name, headers, name_expressions, options;
};

void request_text_free(struct request_text *storage);

/* False, with a sentence in `problem`, if an option or a kernel name has a NUL. Call it before
 * translation, which sorts the options into several lists. */
bool request_text_check_lists(const struct compile_message *message, struct buffer *problem);

/*
 * Unless the request is raw, cleans its source and in-memory headers. Puts a fixed name in the
 * place of each any-name. False, with a sentence in `problem`, for text that cannot be compiled.
 */
bool request_text_prepare(struct compile_message *message, struct request_text *storage,
                          struct buffer *problem);
