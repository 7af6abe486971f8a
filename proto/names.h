/*
 * Which kernel or variable of a module a name means. The compiler and the library share this, so
 * that a name which passes at compile time is found at look-up, and fails with the same words.
 */
#pragma once

#include "proto/messages.h"

/* False, with a sentence in `problem`, unless the name means exactly one. */
bool names_find_kernel(const struct module_body *body, const char *name, size_t *index,
                       struct kernel_record *kernel, struct buffer *problem);
bool names_find_global(const struct module_body *body, const char *name,
                       struct global_record *global, struct buffer *problem);

/* The symbol that a name of the request stands for, or NULL. */
const char *names_lowered(const struct module_body *body, const char *name);

/* Equal but for white space. */
bool names_equal(struct span a, struct span b);

/* "blur" of "img::blur<float, 3>(float*)". */
struct span names_identifier(struct span name);

/* The most telling declaration of that identifier, or of any if it is empty. Else no `absence`. */
struct absentee_record names_find_absentee(const struct module_body *body, struct span identifier);

/* Why a declared name is no kernel of the module, and the cure, as a clause. */
void names_explain_absentee(const struct module_body *body, const struct absentee_record *absentee,
                            struct buffer *out);
