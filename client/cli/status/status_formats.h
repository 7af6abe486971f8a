/* The ways in which `kcache status` prints.  */
#pragma once

#include "client/cli/shared/daemons.h"

void print_status_text(const struct daemon_reports *reports);
void print_status_prometheus(const struct daemon_reports *reports);
