#include "daemon/settings/variables_file.h"

#include <ctype.h>

#include "proto/words.h"
#include "util/alloc.h"
#include "util/text.h"

/* Returns the quote that is open after `byte`, or a NUL. */
static char quote_after(char byte, char quote) {
    if (quote)
        return (char)(byte == quote ? '\0' : quote);
    return (char)(byte == '"' || byte == '\'' ? byte : '\0');
}

/* A line goes on after a backslash, or while a quote is open. A comment is left out. */
static struct span take_line(struct span *rest, unsigned *lines_read) {
    struct span line = span_of(rest->data, 0);
    char quote = '\0', previous = ' ';
    for (; line.size < rest->size; line.size++) {
        char byte = line.data[line.size];
        bool is_escaped = previous == '\\' && quote != '\'';
        bool starts_comment =
            (byte == '#' && isspace((unsigned char)previous)) || (byte == ';' && line.size == 0);
        if (!quote && !is_escaped && (byte == '\n' || starts_comment))
            break;
        *lines_read += byte == '\n';
        if (!is_escaped)
            quote = quote_after(byte, quote);
        previous = (char)(is_escaped ? '_' : byte);
    }
    *rest = span_skip(*rest, line.size);
    span_cut(rest, '\n');
    ++*lines_read;
    return span_trim(line, " \t");
}

enum assignment_result assignment_next(struct span *rest, struct assignment *assignment) {
    struct span line = {0};
    while (line.size == 0) {
        if (rest->size == 0)
            return ASSIGNMENT_END;
        assignment->line = assignment->lines_read + 1;
        line = take_line(rest, &assignment->lines_read);
    }
    span_strip(&line, "export ");
    assignment->name = text_take_name(&line);
    line = span_trim(line, " \t");
    if (assignment->name.size == 0 || span_has_nul(line) || !span_strip(&line, "="))
        return ASSIGNMENT_MALFORMED;
    assignment->value = span_trim(line, " \t");
    return ASSIGNMENT_FOUND;
}

/* Escapes a variable's value, so that it stays one word and its quotes are not taken for quotes. */
static void append_literal(struct buffer *out, struct span value, char quote) {
    for (size_t i = 0; i < value.size; i++) {
        if (strchr(quote ? "\"\\" : "\"\\' \t", value.data[i]))
            buffer_append_text(out, "\\");
        buffer_append(out, span_of(value.data + i, 1));
    }
}

static bool refuse(struct buffer *flaw, const char *clause) {
    buffer_append_text(flaw, clause);
    return false;
}

/* `rest` starts after the dollar sign. The C library's wordexp would either refuse a default, or
 * take a variable that is not set for an empty one. */
static bool expand_variable(struct span *rest, char quote, struct buffer *out,
                            struct buffer *flaw) {
    SCOPED_BUFFER(name);
    bool has_braces = span_strip(rest, "{");
    buffer_append(&name, text_take_name(rest));
    struct span value = span_text(getenv(must_string(&name).data));
    bool has_default = has_braces && span_strip(rest, ":-") && span_contains(*rest, "}");
    struct span fallback = has_default ? span_cut(rest, '}') : span_text("");
    if (name.size == 0 || (has_braces && !has_default && !span_strip(rest, "}")) ||
        span_contains(fallback, "$"))
        return refuse(flaw,
                      "has a $ that is not $NAME, ${NAME} or ${NAME:-TEXT}; kcached runs no shell");
    if (value.size == 0 && !has_default) {
        buffer_printf(flaw, "uses $%s, which is not set; export it, or write ${%s:-TEXT}",
                      name.data, name.data);
        return false;
    }
    append_literal(out, value.size > 0 ? value : fallback, quote);
    return true;
}

bool words_expand(struct span text, struct buffer *words, struct buffer *flaw) {
    SCOPED_BUFFER(expanded);
    bool is_sound = true;
    char quote = '\0', previous = ' ';
    while (text.size > 0 && is_sound) {
        char byte = text.data[0];
        size_t size = byte == '\\' && quote != '\'' && text.size > 1 ? 2 : 1;
        struct span taken = span_of(text.data, size);
        text = span_skip(text, size);
        if (byte == '$' && quote != '\'')
            is_sound = expand_variable(&text, quote, &expanded, flaw);
        else if (byte == '`' && quote != '\'')
            is_sound = refuse(flaw, "has a command in backquotes; kcached runs no shell");
        else if (byte == '~' && !quote && strchr(" \t\n=", previous) &&
                 span_starts_with(text, span_text("/")))
            is_sound = expand_variable(&(struct span){"HOME", 4}, quote, &expanded, flaw);
        else
            buffer_append(&expanded, taken);
        quote = quote_after(byte, quote);
        previous = taken.data[size - 1];
    }
    return is_sound && (words_split(must_span(&expanded), " \t\n", "\"'", words) ||
                        refuse(flaw, "has an open quote"));
}
