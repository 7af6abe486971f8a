#pragma once

#include <syslog.h>

#include "util/span.h"

/*
 * One line on standard error, with control characters escaped. The journal is told its `priority`,
 * one of syslog's. Safe from any thread.
 */
void log_line(int priority, const char *format, ...) PRINTF_LIKE(2);
