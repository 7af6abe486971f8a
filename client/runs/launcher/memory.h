/* Measures a program run's memory, and what is left for it, so that the daemon can keep runs from
 * exhausting memory together. */
#pragma once

#include "client/runs/watch_log.h"
#include "proto/lease.h"

/* `log` is that of the run, or NULL while the run waits. */
struct memory_report memory_measure(const struct watch_log *log);
