#include "client/lib/nvcc/shell.h"

#include <limits.h>
#include <stdlib.h>

#define BARE_BYTES                                                                                 \
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" SHELL_BARE_PUNCTUATION " "

bool shell_keeps_bare(struct span word, bool allows_quotes) {
    bool is_open = false;
    for (size_t i = 0; i < word.size; i++) {
        unsigned char byte = (unsigned char)word.data[i];
        if (byte == '"' && allows_quotes)
            is_open = !is_open;
        else if (byte < 0x80 && !memchr(BARE_BYTES, byte, sizeof BARE_BYTES - 1))
            return false;
    }
    return !is_open;
}

static bool is_kept_in_quotes(char byte) {
    return (unsigned char)byte >= ' ' && !strchr("$`\"\\", byte);
}

/* nvcc escapes a macro's quotes, and reads \" and \, as the quote and the comma. It drops any other
 * backslash, or leaves one that cancels its own escape. */
bool shell_keeps_macro(struct span macro) {
    while (macro.size > 0) {
        if (span_strip(&macro, "\\\"") || span_strip(&macro, "\\,") || span_strip(&macro, "\""))
            continue;
        if (!is_kept_in_quotes(macro.data[0]) && macro.data[0] != '\t')
            return false;
        macro = span_skip(macro, 1);
    }
    return true;
}

bool shell_keeps_path(struct span path) {
    for (size_t i = 0; i < path.size; i++) {
        if (!is_kept_in_quotes(path.data[i]))
            return false;
    }
    return true;
}

bool nvcc_takes_path(struct span path) {
    return shell_keeps_path(path) && !span_contains(path, ",");
}

bool nvcc_takes_file(const char *path) {
    char real[PATH_MAX];
    return nvcc_takes_path(span_text(path)) && realpath(path, real) &&
           shell_keeps_path(span_text(real));
}
