#include "client/cli/shared/output.h"

#include <stdlib.h>

#include "util/text.h"

/* A newline in an argument could forge a line of output, but a newline in the format must stay. To
 * tell the two apart, the text is formatted a second time with spaces for the format's newlines. */
void print_text(FILE *stream, const char *format, ...) {
    SCOPED_BUFFER(flat_format);
    SCOPED_BUFFER(text);
    SCOPED_BUFFER(flat);
    SCOPED_BUFFER(printable);
    text_append_replacing(&flat_format, span_text(format), span_text("\n"), span_text(" "));
    APPEND_ARGUMENTS(&text, format);
    APPEND_ARGUMENTS(&flat, buffer_text(&flat_format));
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
    SCOPED_BUFFER(printable);
    while (text.size > 0 && strchr("\n", text.data[text.size - 1]))
        text.size--;
    text_append_lines(&printable, text);
    if (text.size > 0)
        fprintf(stream, "%s\n", buffer_text(&printable));
}

cJSON *json_text(struct span text) {
    SCOPED_BUFFER(quoted);
    text_append_json(&quoted, text);
    return cJSON_CreateRaw(buffer_text(&quoted));
}

void json_add_text(cJSON *object, const char *name, struct span text) {
    cJSON_AddItemToObject(object, name, json_text(text));
}

void json_add_text_or_null(cJSON *object, const char *name, const char *text) {
    cJSON_AddItemToObject(object, name, text ? json_text(span_text(text)) : cJSON_CreateNull());
}

cJSON *json_of_error(const kcache_error *error) {
    cJSON *object = cJSON_CreateObject();
    json_add_text(object, "error", span_text(error->message));
    json_add_text(object, "code", span_text(kcache_code_name(error->code)));
    json_add_text(object, "log", span_of(error->log, error->log_size));
    return object;
}

void json_print(const cJSON *object) {
    char *text = cJSON_PrintUnformatted(object);
    require_memory(text != NULL);
    puts(text);
    cJSON_free(text);
}

/* A timeout that blames the daemon means that the daemon hangs, which counts as having none. */
int exit_status_of(const kcache_error *error) {
    bool is_silent = error->code == KCACHE_ERROR_TIMEOUT && strstr(error->message, "the daemon");
    return error->code == KCACHE_ERROR_NO_DAEMON || is_silent ? EXIT_NO_DAEMON : EXIT_FAILED;
}

int report_error(const kcache_error *error, bool as_json) {
    if (as_json) {
        SCOPED_JSON(object) = json_of_error(error);
        json_print(object);
    } else {
        print_lines(stderr, span_of(error->log, error->log_size));
        print_text(stderr, "kcache: %s\n", error->message);
    }
    return exit_status_of(error);
}

int report_failure(kcache_code code, bool as_json, const char *format, ...) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(line);
    APPEND_ARGUMENTS(&message, format);
    text_append_line(&line, buffer_span(&message));
    return report_error(&(kcache_error){code, buffer_text(&line), "", 0}, as_json);
}

int report_usage(const char *command, const char *format, ...) {
    SCOPED_BUFFER(message);
    APPEND_ARGUMENTS(&message, format);
    print_text(stderr, "kcache: %s\nSee 'kcache %s%s--help'.\n", buffer_text(&message), command,
               *command ? " " : "");
    return EXIT_USAGE;
}

int report_file_error(bool as_json, const char *verb, const char *path, int result) {
    return report_failure(KCACHE_ERROR_FILE, as_json, "cannot %s %s: %s", verb, path,
                          strerror(-result));
}

void exit_without_memory(void) {
    fputs("kcache: out of memory\n", stderr);
    exit(EXIT_FAILED);
}
