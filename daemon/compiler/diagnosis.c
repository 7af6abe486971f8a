#include "daemon/compiler/diagnosis.h"

#include "proto/text.h"

enum {
    LONGEST_QUOTE = 400
};

static bool is_error_line(struct span line) {
    static const char *const marks[] = {": error", " error:", "error   :", "fatal   :", "error #"};
    if (line.size == 0 || line.data[0] == ' ') /* quoted source */
        return false;
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (span_contains(line, marks[i]))
            return true;
    }
    return false;
}

static struct span first_error(struct span log) {
    while (log.size > 0) {
        struct span line = span_cut(&log, '\n');
        while (line.size > 0 && line.data[0] == '\0')
            line = span_skip(line, 1);
        if (is_error_line(line))
            return span_of(line.data, line.size < LONGEST_QUOTE ? line.size : LONGEST_QUOTE);
    }
    return span_of("", 0);
}

void diagnose(struct nvrtc_output *output, const char *unreadable_path) {
    struct span error = first_error(buffer_span(&output->log));
    if (output->failure != FAILURE_COMPILE || error.size == 0)
        return;
    output->problem.size = 0;
    text_append_line(&output->problem, error);
    if (unreadable_path && span_contains(error, "open source file")) {
        buffer_append_text(&output->problem, "; ");
        text_append_line(&output->problem, span_text(unreadable_path));
        buffer_append_text(&output->problem,
                           " is not a file that you may read: check its permissions");
    }
}
