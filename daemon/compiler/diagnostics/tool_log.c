#include "daemon/compiler/diagnostics/tool_log.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/cuda/diagnostics.h"

static bool is_indented(struct span text) {
    return text.size > 0 && text.data[0] == ' ';
}

static bool is_error_line(struct span line) {
    return !is_indented(line) &&
           contains_any(line, ": error| error:|error   :|fatal   :|error #|ERROR ");
}

/* The caret's column counts characters, and a UTF-8 character may have several bytes. */
static struct span word_at_column(struct span quote, size_t column) {
    size_t start = 0, end;
    for (; start < quote.size && column > 0; column--) {
        do
            start++;
        while (start < quote.size && (quote.data[start] & 0xc0) == 0x80);
    }
    for (end = start; end < quote.size && is_word_byte(quote.data[end]);)
        end++;
    return span_of(quote.data + start, end - start);
}

static void find_quote(struct logged_error *error) {
    struct span previous = error->quote;
    for (struct span rest = error->details; rest.size > 0;) {
        struct span line = span_cut(&rest, '\n'), mark = span_trim(line, " \t");
        if (span_is(mark, "^")) {
            error->quote = previous;
            error->word = word_at_column(previous, (size_t)(mark.data - line.data));
            return;
        }
        previous = line;
    }
}

/* NVRTC's errors start with "FILE(LINE): ", and the message follows the next colon. */
static void split_first_line(struct logged_error *error) {
    struct span rest = error->line;
    if (!span_skip_past(&rest, "): "))
        return;
    const char *opening = memrchr(error->line.data, '(', (size_t)(rest.data - error->line.data));
    if (opening && span_skip_past(&rest, ": ")) {
        error->file.size = (size_t)(opening - error->line.data);
        error->message = rest;
    }
}

bool tool_log_next_error(struct span *log, struct logged_error *error) {
    struct span line;
    do {
        if (log->size == 0)
            return false;
        line = span_trim(span_cut(log, '\n'), "");
    } while (!is_error_line(line));
    struct span none = span_of(line.data, 0);
    *error = (struct logged_error){line, none, line, span_of(log->data, 0), none, none};
    while (is_indented(*log))
        span_cut(log, '\n');
    error->details.size = (size_t)(log->data - error->details.data);
    split_first_line(error);
    find_quote(error);
    return true;
}

struct span tool_log_quoted_after(struct span text, const char *lead) {
    span_skip_past(&text, lead);
    return span_cut(&text, '"');
}

void tool_log_drop_nuls(struct buffer *log) {
    size_t size = 0;
    for (size_t i = 0; i < log->size; i++) {
        if (log->data[i] != '\0')
            log->data[size++] = log->data[i];
        else if (size > 0 && log->data[size - 1] != '\n')
            log->data[size++] = '\n';
    }
    log->size = size;
}

void tool_log_keep_first_errors(struct buffer *log, size_t count) {
    struct logged_error error;
    struct span rest = buffer_span(log), cut = rest;
    size_t seen = 0;
    while (tool_log_next_error(&rest, &error)) {
        if (++seen == count)
            cut = rest;
    }
    if (seen <= count)
        return;
    log->size -= cut.size;
    buffer_printf(log, "\n" NOTE_PREFIX "the errors after the first %zu are left out\n", count);
}
