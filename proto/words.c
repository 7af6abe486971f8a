#include "proto/words.h"

static bool is_among(char byte, const char *bytes) {
    return byte != '\0' && strchr(bytes, byte);
}

/* Between quotes, a shell keeps the backslash of "\n" for the program to read. */
static bool is_escape(struct span rest, char quote) {
    return rest.data[0] == '\\' && rest.size > 1 && quote != '\'' &&
           (!quote || is_among(rest.data[1], "\"\\$`"));
}

bool words_split(struct span text, const char *separators, const char *quotes,
                 struct buffer *words) {
    SCOPED_BUFFER(word);
    char quote = '\0';
    while (text.size > 0) {
        char byte = text.data[0];
        if (quote != '\'' && span_strip(&text, "\\\n"))
            continue;
        if (quote ? byte == quote : is_among(byte, quotes)) {
            quote = (char)(quote ? '\0' : byte);
        } else if (quote || !is_among(byte, separators)) {
            text = span_skip(text, is_escape(text, quote));
            buffer_append(&word, span_of(text.data, 1));
        } else if (word.size > 0) {
            wire_list_add(words, buffer_span(&word));
            word.size = 0;
        }
        text = span_skip(text, 1);
    }
    if (word.size > 0)
        wire_list_add(words, buffer_span(&word));
    words->failed |= word.failed;
    return !quote;
}
