/* Prints the daemons' reports in Prometheus's text format. */
#pragma once

#include "client/cli/status/daemons.h"

void print_status_prometheus(const daemon_reports *reports);
