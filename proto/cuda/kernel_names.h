/* Finds the kernel or variable of a module that a user's name means: a symbol, or a C++ name with
 * or without its scopes and arguments. The compiler and the library share this code, so a name that
 * passes at compile time is found at look-up, and a bad name fails with the same message. */
#pragma once

#include "proto/list_index.h"
#include "proto/messages.h"

/* A module, with the indexes of its lists. Each index may be NULL. */
struct module_names {
    const struct module_body *body;
    struct list_index *kernels, *globals, *lowered;
};

struct list_index *names_index_kernels(struct span kernels);
struct list_index *names_index_globals(struct span globals);
struct list_index *names_index_texts(struct span named_texts);

/* These return false unless the name has exactly one match. `problem`, unless NULL, says why. */
bool names_find_kernel(const struct module_names *names, const char *name, size_t *index,
                       struct kernel_record *kernel, struct buffer *problem);
bool names_find_global(const struct module_names *names, const char *name,
                       struct global_record *global, struct buffer *problem);

/* Returns the symbol (lowered name) for a name expression of the request, or NULL. */
const char *names_lowered(const struct module_names *names, const char *name);

/* Returns the text of the first named_text with that name. Its data is NULL if there is none. */
struct span names_find_text(struct span named_texts, const struct list_index *index,
                            struct span name, bool (*is_same)(struct span, struct span));

/* Compares two names, ignoring spaces and tabs. */
bool names_equal(struct span a, struct span b);

/* A hash that ignores spaces, tabs, const and __restrict__. */
uint64_t names_hash(struct span name);

/* Returns the bare identifier: "blur" for "img::blur<float, 3>(float*)". */
struct span names_identifier(struct span name);

/* A non-kernel is a declared function that gave the module no kernel. This finds the most telling
 * one with that identifier, or with any if it is empty. If there is none, `absence` is 0. */
struct non_kernel_record names_find_non_kernel(const struct module_body *body,
                                               struct span identifier);

/* Appends a clause that says why a declared function is not a kernel, and what to do about it. */
void names_explain_non_kernel(const struct module_body *body,
                              const struct non_kernel_record *non_kernel, struct buffer *out);
