#include "client/lib/nvcc/host_functions.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "client/lib/nvcc/outputs.h"
#include "proto/limits.h"
#include "util/io.h"

/* The declaration that is being read, outside any function's body. */
struct declaration {
    bool has_parameters, is_annotated;
    size_t body_depth;
};

static void skip_literal(struct span *text, char quote) {
    while (text->size > 0 && text->data[0] != '\n') {
        char byte = text->data[0];
        *text = span_skip(*text, byte == '\\' && text->size > 1 ? 2 : 1);
        if (byte == quote)
            return;
    }
}

/* Takes a comment, a directive or a literal off the text, and returns a space; or takes and returns
 * one byte. */
static char take_code(struct span *text) {
    char byte = text->data[0];
    if (span_strip(text, "/*")) {
        span_skip_past(text, "*/");
        return ' ';
    }
    bool ends_line = byte == '#' || span_starts_with(*text, span_text("//"));
    *text = span_skip(*text, 1);
    if (!ends_line && byte != '"' && byte != '\'')
        return byte;
    skip_literal(text, (char)(ends_line ? '\n' : byte));
    return ' ';
}

/* Returns true if the byte ends the declaration, or opens a namespace or a class. */
static bool read_byte(struct declaration *declaration, char byte) {
    declaration->has_parameters |= byte == '(';
    if (byte == '{' && declaration->has_parameters)
        declaration->body_depth++;
    else if (byte == '}' && declaration->body_depth > 0)
        declaration->body_depth--;
    return declaration->body_depth == 0 && (byte == ';' || byte == '{' || byte == '}');
}

static bool is_host_function(const struct declaration *declaration) {
    return declaration->has_parameters && !declaration->is_annotated;
}

bool line_is_in_host_function(struct span text, size_t line) {
    struct span after = text, wanted = span_text("");
    for (; line > 0 && after.size > 0; line--)
        wanted = span_cut(&after, '\n');
    if (line > 0 || wanted.size == 0)
        return false;
    struct declaration declaration = {0};
    for (text.size -= after.size; text.size > 0;) {
        if (declaration.body_depth == 0 &&
            (span_strip(&text, "__global__") || span_strip(&text, "__device__"))) {
            declaration.is_annotated = true;
        } else if (read_byte(&declaration, take_code(&text))) {
            if (text.data > wanted.data && is_host_function(&declaration))
                return true;
            declaration = (struct declaration){0};
        }
    }
    return is_host_function(&declaration);
}

static struct span read_header(const kcache_request *request, struct span name,
                               struct buffer *storage) {
    SCOPED_BUFFER(path);
    struct stat status;
    for (size_t i = 0; i < request->header_count; i++) {
        if (span_is(name, request->headers[i].name))
            return span_text(request->headers[i].text);
    }
    buffer_append(&path, name);
    if (stat(buffer_text(&path), &status) == 0 && S_ISREG(status.st_mode))
        file_read(buffer_text(&path), LIMIT_REQUEST_BYTES, storage);
    return buffer_span(storage);
}

/* A template library annotates its functions with macros, so an error in an instance of a header's
 * template says nothing. */
bool log_blames_host_function(struct span log, const kcache_request *request, struct span name,
                              struct span source) {
    enum { MOST_ERRORS = 16 };
    bool reads_headers = !span_contains(log, "detected during");
    struct span error;
    for (size_t i = 0; i < MOST_ERRORS && (error = nvcc_first_error(log)).size > 0; i++) {
        SCOPED_BUFFER(header);
        log = span_skip(log, (size_t)(error.data + error.size - log.data));
        const char *closing = memmem(error.data, error.size, "): error", strlen("): error"));
        const char *opening =
            closing ? memrchr(error.data, '(', (size_t)(closing - error.data)) : NULL;
        if (!opening)
            continue;
        struct span file = span_of(error.data, (size_t)(opening - error.data));
        bool is_source = span_equal(file, name);
        if ((is_source || reads_headers) &&
            line_is_in_host_function(is_source ? source : read_header(request, file, &header),
                                     strtoul(opening + 1, NULL, 10)))
            return true;
    }
    return false;
}
