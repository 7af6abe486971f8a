/*
 * Brings the text of a request into the one form in which it is compiled and compared.
 *
 * An any-name is an identifier whose spelling the client says does not matter, such as a generated
 * kernel name. It is replaced by a fixed name (ANY_NAME_FORMAT), so that requests which differ only
 * in their any-names share an entry. The client puts its own names back into the result.
 */
#pragma once

#include "proto/messages.h"

/* Owns the rewritten text, into which the message then points. Start with zeros. */
struct request_text {
    struct buffer source, name, headers, name_expressions, options;
};

void request_text_free(struct request_text *storage);

/* False, with a sentence in `problem`, if an option or a kernel name has a NUL. Call it before
 * translation, which sorts the options into several lists. */
bool request_text_check_lists(const struct compile_message *message, struct buffer *problem);

/* Replaces the any-names. Unless the request is raw, also fixes the encoding and line ends of the
 * source and the in-memory headers. False, with a sentence in `problem`, for unusable text. */
bool request_text_prepare(struct compile_message *message, struct request_text *storage,
                          struct buffer *problem);
