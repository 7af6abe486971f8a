/*
 * A request ends with an -I for each folder of its toolkit and of the stand-ins: its places. Equal
 * toolkits need not lie in the same places. An entry can move to others if its own reach nothing
 * but its lists of options and headers, which are rewritten.
 */
#pragma once

#include "proto/worker.h"

/* The last `count` options, as a list. Empty if those are not all -I with a full path. */
struct span places_of(struct span options, size_t count);

/* The same, if they are `folders` (a list) as a request spells them; else empty. */
struct span places_matching(struct span options, struct span folders);

/* Appends the places that `folders` would be, spelled as `model` is. */
void places_append_like(struct buffer *places, struct span folders, struct span model);

/* `from` is the job's places, and `to` has as many. Appends the new job and body, or is false. */
bool relocate(const struct job_message *job, struct span manifest, struct span body,
              struct span from, struct span to, struct buffer *new_job, struct buffer *new_body);
