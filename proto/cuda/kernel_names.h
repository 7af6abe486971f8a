/*
 * Which kernel or variable of a module a name means. The compiler and the library share this, so
 * that a name which passes at compile time is found at look-up, and fails with the same words.
 */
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

/* False, with a sentence in `problem` unless that is NULL, unless the name means exactly one. */
bool names_find_kernel(const struct module_names *names, const char *name, size_t *index,
                       struct kernel_record *kernel, struct buffer *problem);
bool names_find_global(const struct module_names *names, const char *name,
                       struct global_record *global, struct buffer *problem);

/* The symbol that a name of the request stands for, or NULL. */
const char *names_lowered(const struct module_names *names, const char *name);

/* The text of the first named_text that has the name. Its data is NULL if none has. */
struct span names_find_text(struct span named_texts, const struct list_index *index,
                            struct span name, bool (*is_same)(struct span, struct span));

/* Equal but for white space. */
bool names_equal(struct span a, struct span b);

/* The same for two spellings that differ in white space between words, or in const. */
uint64_t names_hash(struct span name);

/* "blur" of "img::blur<float, 3>(float*)". */
struct span names_identifier(struct span name);

/* The most telling declaration of that identifier, or of any if it is empty. Else no `absence`. */
struct non_kernel_record names_find_non_kernel(const struct module_body *body,
                                               struct span identifier);

/* Why a declared name is no kernel of the module, and the cure, as a clause. */
void names_explain_non_kernel(const struct module_body *body,
                              const struct non_kernel_record *non_kernel, struct buffer *out);
