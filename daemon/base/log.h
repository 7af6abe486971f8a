#pragma once

#include "proto/span.h"

/* One line on standard error. Control characters in it are escaped. Safe from any thread. */
void log_line(const char *format, ...) PRINTF_LIKE(1);
