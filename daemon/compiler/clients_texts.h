/* The texts of a compile that are the client's own, and not the toolkit's. */
#pragma once

#include "proto/worker.h"

/* The first word of the source or of the client's headers, outside comments and strings, that is
 * one of `words`, which have | between them. Empty if there is none. It lies within `words`. */
struct span clients_texts_find_word(const struct job_message *job, const char *words);

/* Whether `test` holds for the source or for one of the client's headers. */
bool clients_texts_any(const struct job_message *job, bool (*test)(struct span text));

/* Visits the source and every header, the toolkit's too. */
void clients_texts_visit_all(const struct job_message *job,
                             void (*visit)(void *owner, struct span path, struct span text,
                                           bool is_clients),
                             void *owner);

/* The whole of a visited text. A toolkit's header that was precompiled is visited as empty. */
struct span clients_texts_in_full(struct span path, struct span text, bool is_clients);
