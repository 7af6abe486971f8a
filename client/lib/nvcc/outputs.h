/*
 * Reads what nvcc writes: its log, its dependency file and its PTX.
 *
 * nvcc has no name expressions. So a template's instance is named in a "marker": a variable after
 * the source, which holds the instance's address. The PTX shows the symbol that the variable holds.
 */
#pragma once

#include "proto/wire.h"

/* With its number after it, a marker's name. Marker N stands on line N + 1 of MARKER_FILE. */
#define MARKER_PREFIX "kcache_kernel_name_"
#define MARKER_FILE "kcache_kernel_names"

/* Appends the definition of marker `number` for a request's kernel name, if the name needs one. */
void marker_append(struct buffer *source, size_t number, struct span name);

/* Returns the symbol in that marker, or an empty span. `line` gets the line that defines it. */
struct span marker_find(struct span ptx, size_t number, struct span *line);

/* Returns the first line of a log that reports an error, or an empty span. */
struct span nvcc_first_error(struct span log);

/* Adds to a wire list the files that a dependency file names, apart from the first: the input. */
void nvcc_list_headers(struct span dependencies, struct buffer *headers);
