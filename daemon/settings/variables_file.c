#include "daemon/settings/variables_file.h"

#include <ctype.h>
#include <wordexp.h>

#include "util/alloc.h"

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
        if (!is_escaped && (quote ? byte == quote : byte == '"' || byte == '\''))
            quote = (char)(quote ? '\0' : byte);
        previous = (char)(is_escaped ? '_' : byte);
    }
    *rest = span_skip(*rest, line.size);
    span_cut(rest, '\n');
    ++*lines_read;
    return span_trim(line, " \t");
}

static bool is_variable_name(struct span name) {
    for (size_t i = 0; i < name.size; i++) {
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return false;
    }
    return name.size > 0;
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
    if (span_has_nul(line) || !span_contains(line, "="))
        return ASSIGNMENT_MALFORMED;
    assignment->name = span_trim(span_cut(&line, '='), " \t");
    assignment->value = span_trim(line, " \t");
    return is_variable_name(assignment->name) ? ASSIGNMENT_FOUND : ASSIGNMENT_MALFORMED;
}

const char *words_expand(struct span text, struct buffer *words) {
    char *copy = must_copy(text);
    for (char *at = copy; (at = strchr(at, '\n')); at++) { /* wordexp takes only one line */
        if (at == copy || at[-1] != '\\')
            *at = ' ';
    }
    wordexp_t expansion;
    int error = wordexp(copy, &expansion, WRDE_NOCMD | WRDE_UNDEF);
    free(copy);
    must(error != WRDE_NOSPACE);
    if (error == WRDE_BADVAL)
        return "uses a variable that is not set; set it, or write ${NAME:-DEFAULT}";
    if (error == WRDE_CMDSUB)
        return "has a command in it, and kcached runs none; put the result in a variable";
    if (error != 0)
        return "has an open quote, or one of |&;<>(){} outside quotes";
    for (size_t i = 0; i < expansion.we_wordc; i++)
        wire_list_add(words, span_text(expansion.we_wordv[i]));
    wordfree(&expansion);
    return NULL;
}
