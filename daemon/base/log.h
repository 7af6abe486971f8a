#pragma once

#include <syslog.h>

#include "util/span.h"

/* Writes one line to standard error, with control characters escaped. If that is the journal, the
 * line carries `priority`, which is one of syslog's. Any thread may call this. */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2);
