/* Splits a command line that no shell has seen into its words. */
#pragma once

#include "proto/wire.h"

/*
 * Adds each word of `text` to the list `words`. Any of `separators` ends a word, unless it is
 * between two of the same byte of `quotes`. Outside single quotes, a backslash makes the next byte
 * an ordinary one, and joins two lines. False if a quote is not closed.
 */
bool words_split(struct span text, const char *separators, const char *quotes,
                 struct buffer *words);
