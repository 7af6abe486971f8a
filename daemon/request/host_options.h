/*
 * The options that nvcc passes to the host compiler. nvcc has that compiler preprocess device code
 * too, so its macros, include folders and forced includes affect the kernels. We translate those,
 * and drop the rest.
 */
#pragma once

#include "util/buffer.h"

/* Each list goes before nvcc's own options of the same sort. */
struct host_options {
    struct buffer first, system_paths, last_paths;
};

/* Whether `word` affects preprocessing. Sets `lacks_value` if the next word is its value. */
bool host_option_preprocesses(struct span word, bool *lacks_value);

/* Adds the words of one -Xcompiler to a list, or returns false if a quote is not closed. nvcc has a
 * shell split the line. People who call nvcc from a program often quote the whole line, which the
 * host compiler would refuse as one word. We split such a word again, so that no macro is lost. */
bool host_options_split(struct span value, struct buffer *words);

/* Translates a list of words into `options`. False, with a sentence in `problem`, on a refusal. */
bool host_options_read(struct span words, struct host_options *options, struct buffer *notes,
                       struct buffer *problem);
