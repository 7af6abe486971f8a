/* Sets of words, written as one string with spaces between them. */
#pragma once

#include "util/span.h"

#define for_each_word(word, text)                                                                  \
    for (struct span word##_rest = span_text(text), (word);                                        \
         ((word) = span_cut(&word##_rest, ' ')).size > 0;)

static inline bool is_among(struct span text, const char *words) {
    for_each_word (word, words) {
        if (span_equal(word, text))
            return true;
    }
    return false;
}

static inline bool starts_with_any(struct span text, const char *prefixes) {
    for_each_word (prefix, prefixes) {
        if (span_starts_with(text, prefix))
            return true;
    }
    return false;
}
