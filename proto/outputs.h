/*
 * The result of a job is a list of named outputs, such as "cubin", "ptx" and "log". It has one
 * encoding in a reply, in the store, in a bundle and in the remote tier: a run of wire fields.
 *
 * Any output can be a list item that holds a named_text. The outputs of a CUDA module have a short
 * form instead, a field whose tag stands for the name. Every release has used that form, and struct
 * module_body (messages.h) is the typed way to read and write it.
 */
#pragma once

#include "proto/messages.h"

void outputs_add(struct buffer *outputs, const char *name, struct span bytes);

/*
 * Takes the first output off `outputs`, or returns false at their end or where they are malformed.
 * A short form that only a later release knows comes with an empty name.
 */
bool outputs_next(struct span *outputs, struct named_text *output);

/* The bytes of the first output with this name; empty if there is none. */
struct span outputs_find(struct span outputs, const char *name);
