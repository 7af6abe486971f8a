/*
 * Options for the host compiler. nvcc has that compiler preprocess device code too, so its macros,
 * include folders and forced includes reach the kernels, ahead of nvcc's own.
 */
#pragma once

#include "proto/wire.h"

/* Lists of options in NVRTC's spelling. A zeroed one is empty. */
struct host_options {
    struct buffer first;        /* to stand before nvcc's own options */
    struct buffer system_paths; /* to stand before nvcc's -isystem */
    struct buffer last_paths;
};

/* Adds the words of one -Xcompiler to a list. False if a quote is not closed. */
bool host_options_split(struct span value, struct buffer *words);

/* Whether a word bears on preprocessing, and if so whether the next word is its value. */
bool host_option_preprocesses(struct span word, bool *lacks_value);

/* False, with a sentence in `problem`, for a word that cannot be honoured. */
bool host_options_read(struct span words, struct host_options *options, struct buffer *notes,
                       struct buffer *problem);
void host_options_free(struct host_options *options);
