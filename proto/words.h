/* Splits a command line that no shell has seen into its words. */
#pragma once

#include "proto/wire.h"

/* Adds each word of `text` to the wire list `words`. Any byte of `separators` ends a word, unless
 * it is quoted by a pair of one of the `quotes`. Outside single quotes, a backslash makes the next
 * byte an ordinary one, or joins two lines. False if a quote is not closed. */
bool words_split(struct span text, const char *separators, const char *quotes,
                 struct buffer *words);
