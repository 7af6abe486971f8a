#include "daemon/base/log.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/io.h"
#include "util/text.h"

/* The variable alone proves nothing: a shell inside a service inherits it. */
static bool is_journal(int fd) {
    SCOPED_BUFFER(identity);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    buffer_printf(&identity, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return span_equal(buffer_span(&identity), span_text(getenv("JOURNAL_STREAM")));
}

void log_line(int priority, const char *format, ...) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(line);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    if (is_journal(STDERR_FILENO))
        buffer_printf(&line, "<%d>", priority);
    else
        buffer_append_text(&line, "kcached: ");
    text_append_line(&line, buffer_span(&message));
    buffer_append_text(&line, "\n");
    fd_write_all(STDERR_FILENO, buffer_span(&line));
}
