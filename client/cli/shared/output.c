#include "client/cli/shared/output.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/lib/base/error.h"
#include "proto/limits.h"
#include "util/io.h"
#include "util/text.h"

static void write_printable(FILE *stream, struct span text) {
    SCOPED_BUFFER(printable);
    text_append_lines(&printable, text);
    fputs(buffer_text(&printable), stream);
}

/* A newline in an argument could forge a line of the output, and one in the format must stay. To
 * tell them apart, the text is made a second time, from a format with spaces for its newlines. */
void print_text(FILE *stream, const char *format, ...) {
    SCOPED_BUFFER(flat_format);
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(flat);
    SCOPED_BUFFER(printable);
    va_list arguments;
    text_append_replacing(&flat_format, span_text(format), span_text("\n"), span_text(" "));
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    buffer_vprintf(&flat, buffer_text(&flat_format), arguments);
    va_end(arguments);
    size_t start = 0;
    for (size_t at = 0; at < text.size && at < flat.size; at++) {
        if (text.data[at] != flat.data[at]) {
            text_append_line(&printable, span_of(text.data + start, at - start));
            buffer_append_text(&printable, "\n");
            start = at + 1;
        }
    }
    text_append_line(&printable, span_skip(buffer_span(&text), start));
    fputs(buffer_text(&printable), stream);
}

void print_lines(FILE *stream, struct span text) {
    while (text.size > 0 && strchr("\n", text.data[text.size - 1]))
        text.size--;
    if (text.size == 0)
        return;
    write_printable(stream, text);
    fputc('\n', stream);
}

void print_log(struct span log) {
    print_lines(stderr, log);
}

/* cJSON would cut the text at a NUL, and pass invalid UTF-8 through. */
cJSON *json_text(struct span text) {
    SCOPED_BUFFER(quoted);
    text_append_json(&quoted, text);
    return cJSON_CreateRaw(buffer_text(&quoted));
}

void json_add_text(cJSON *object, const char *name, struct span text) {
    cJSON_AddItemToObject(object, name, json_text(text));
}

cJSON *json_of_error(const kcache_error *error) {
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "error", span_text(error->message));
    json_add_text(object, "code", span_text(kcache_code_name(error->code)));
    json_add_text(object, "log", span_of(error->log, error->log_size));
    return object;
}

char *json_take_text(cJSON *object) {
    char *text = cJSON_PrintUnformatted(object);
    if (!text) {
        fputs("kcache: out of memory\n", stderr);
        exit(EXIT_FAILED);
    }
    cJSON_Delete(object);
    return text;
}

void json_print(cJSON *object) {
    char *text = json_take_text(object);
    puts(text);
    cJSON_free(text);
}

int exit_status_of(const kcache_error *error) {
    bool is_silent = error->code == KCACHE_ERROR_TIMEOUT && strstr(error->message, "the daemon");
    return error->code == KCACHE_ERROR_NO_DAEMON || is_silent ? EXIT_NO_DAEMON : EXIT_FAILED;
}

int print_usage(const char *usage) {
    fputs(usage, stdout);
    return EXIT_DONE;
}

int report_error(const kcache_error *error, bool as_json) {
    if (as_json) {
        json_print(json_of_error(error));
    } else {
        print_log(span_of(error->log, error->log_size));
        print_text(stderr, "kcache: %s\n", error->message);
    }
    return exit_status_of(error);
}

static void format_line(struct buffer *line, const char *format, va_list arguments) {
    SCOPED_BUFFER(text);
    buffer_vprintf(&text, format, arguments);
    text_append_line(line, buffer_span(&text));
}

int report_failure(kcache_code code, bool as_json, const char *format, ...) {
    SCOPED_BUFFER(message);
    va_list arguments;
    va_start(arguments, format);
    format_line(&message, format, arguments);
    va_end(arguments);
    return report_error(&(kcache_error){code, buffer_text(&message), "", 0}, as_json);
}

int report_usage(const char *command, const char *format, ...) {
    SCOPED_BUFFER(message);
    va_list arguments;
    va_start(arguments, format);
    format_line(&message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "kcache: %s\nSee 'kcache %s%s--help'.\n", buffer_text(&message), command,
            *command ? " " : "");
    return EXIT_USAGE;
}

kcache_error *load_input(const char *path, struct buffer *contents) {
    int result = strcmp(path, "-") == 0 ? fd_read_all(STDIN_FILENO, LIMIT_REQUEST_BYTES, contents)
                                        : file_read(path, LIMIT_REQUEST_BYTES, contents);
    if (result == -EFBIG)
        return error_new(KCACHE_ERROR_LIMIT, "%s passes the limit of %d MiB for a request", path,
                         LIMIT_REQUEST_BYTES >> 20);
    return result < 0 ? error_new(KCACHE_ERROR_FILE, "cannot read %s: %s", path, strerror(-result))
                      : NULL;
}

int report_if_error(kcache_error *error, bool as_json) {
    return error_raise(error) ? report_error(kcache_last_error(), as_json) : KEEP_GOING;
}

int read_input(const char *path, bool as_json, struct buffer *contents) {
    return report_if_error(load_input(path, contents), as_json);
}
