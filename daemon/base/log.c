#include "daemon/base/log.h"

#include <unistd.h>

#include "proto/io.h"
#include "proto/text.h"

void log_line(const char *format, ...) {
    SCOPED_BUFFER(message);
    SCOPED_BUFFER(line);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    buffer_append_text(&line, "kcached: ");
    text_append_line(&line, buffer_span(&message));
    buffer_append_text(&line, "\n");
    fd_write_all(STDERR_FILENO, buffer_span(&line));
}
