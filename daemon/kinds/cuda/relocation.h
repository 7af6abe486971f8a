/*
 * Moves an entry between two copies of one toolkit that lie in different folders.
 *
 * The options of a job end with an -I for each include folder of its toolkit and of the stand-ins.
 * Those options are its toolkit dirs. An entry can move if the folders' paths have reached nothing
 * but its lists of options and of headers, which are then rewritten.
 */
#pragma once

#include "daemon/cache/portable.h"

/* The last `count` options, as a list. Empty unless each of them is -I with a full path. */
struct span toolkit_dirs_of(struct span options, size_t count);

/* The last options, if they name `folders` (a list) as a request would; otherwise empty. */
struct span toolkit_dirs_matching(struct span options, struct span folders);

/* Appends an option for each of `folders`, with the same leading dots as in the list `model`. */
void toolkit_dirs_append_like(struct buffer *dirs, struct span folders, struct span model);

/* Gives the entry the toolkit dirs `to`. If it cannot move, this is false and changes nothing. */
bool relocate(struct portable *portable, struct span to);
