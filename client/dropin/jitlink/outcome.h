/*
 * An outcome is all that a program can read from a link after a successful step.
 *
 * It is stored as a module_body. The outputs and the info log lie in the fields that `kcache` shows
 * for any module. Everything else is a note: a named_text in the list of lowered names.
 */
#pragma once

#include "client/dropin/jitlink/linker.h"

/* Reads the outcome of `step` from the real library and encodes it. False if it is not storable. */
bool outcome_capture(const struct linker *linker, const struct step *step,
                     const struct link_watch *watch, uint64_t took_us, struct buffer *encoded);

/* Answers a getter, given by its short name (library_function_name), whose second argument is
 * `out`. False if only the real library can answer. */
bool outcome_answer(const struct module_body *body, struct span function, void *out, int *result);

/* How long the step took, without the earlier steps that had to be replayed for it. */
uint64_t outcome_took_us(const struct module_body *body);

/* Appends the present stamps (watch.h) of the source files that the step looked at. True if they
 * are the same as when the step was performed. */
bool outcome_check_stamps(const struct module_body *body, struct buffer *stamps);
