#include "client/lib/nvcc/outputs.h"

#include <stdio.h>

#include "util/text.h"

/* Returns the "(float *)" at the end of a signature, or an empty span. */
static struct span parameters_of(struct span name) {
    size_t depth = 0;
    for (size_t at = name.size; at-- > 0;) {
        depth += name.data[at] == ')';
        if (depth == 0)
            break;
        if (name.data[at] == '(' && --depth == 0)
            return span_skip(name, at);
    }
    return span_text("");
}

void marker_append(struct buffer *source, size_t number, struct span name) {
    name = span_trim(name, " ");
    if (!span_contains(name, "<") || span_contains(name, "\n"))
        return;
    buffer_printf(source,
                  "\n#line %zu \"" MARKER_FILE "\"\n__device__ auto " MARKER_PREFIX "%zu = ",
                  number + 1, number);
    if (name.data[0] == '&' || name.data[0] == '(' || span_contains(name, "_cast<")) {
        buffer_printf(source, "%.*s;\n", SPAN_FORMAT(name));
        return;
    }
    span_strip(&name, "void ");
    struct span parameters = parameters_of(name);
    name.size -= parameters.size;
    if (parameters.size > 0)
        buffer_printf(source, "static_cast<void (*)%.*s>", SPAN_FORMAT(parameters));
    buffer_printf(source, "(&%.*s);\n", SPAN_FORMAT(name));
}

/* The line reads ".global .align 8 .u64 MARKER = SYMBOL;", or "generic(SYMBOL)" for a variable. */
struct span marker_find(struct span ptx, size_t number, struct span *line) {
    char lead[sizeof MARKER_PREFIX + 32];
    snprintf(lead, sizeof lead, " " MARKER_PREFIX "%zu = ", number);
    struct span rest = ptx;
    if (!span_skip_past(&rest, lead))
        return *line = span_text("");
    const char *before = memrchr(ptx.data, '\n', (size_t)(rest.data - ptx.data));
    const char *start = before ? before + 1 : ptx.data;
    struct span symbol = span_cut(&rest, '\n');
    *line = span_of(start, (size_t)(rest.data - start));
    span_strip(&symbol, "generic(");
    return span_trim(symbol, ");");
}

/* Indented lines quote the source, which may hold any words. */
struct span nvcc_first_error(struct span log) {
    static const char *const marks[] = {": error",    " error: ", "; error ",    "ptxas error",
                                        "nvcc error", "; fatal ", "ptxas fatal", "nvcc fatal"};
    while (log.size > 0) {
        struct span line = span_cut(&log, '\n');
        for (size_t i = 0; line.size > 0 && line.data[0] != ' ' && i < COUNT_OF(marks); i++) {
            if (span_contains(line, marks[i]))
                return line;
        }
    }
    return span_text("");
}

/* nvcc writes "OUTPUT : INPUT \", and then one path a line, with a backslash before each space. */
void nvcc_list_headers(struct span dependencies, struct buffer *headers) {
    span_cut(&dependencies, '\n');
    while (dependencies.size > 0) {
        SCOPED_BUFFER(path);
        struct span line = span_cut(&dependencies, '\n');
        if (!span_strip(&line, " ")) /* an empty rule, of -MP */
            continue;
        text_append_replacing(&path, span_trim(line, " \\"), span_text("\\ "), span_text(" "));
        headers->failed |= path.failed;
        if (path.size > 0 && !span_is(buffer_span(&path), MARKER_FILE))
            wire_list_add(headers, buffer_span(&path));
    }
}
