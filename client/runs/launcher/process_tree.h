/* What /proc says of the processes that the launcher has started, and of those that started it. */
#pragma once

#include "client/runs/watch_log.h"

/* Of the processes of the run that has this log. */
uint64_t resident_bytes(const struct watch_log *log);

/* Kills the processes that this one has started, and theirs. One that is starting may be missed. */
void kill_descendants(void);

/* Whether this process's parent, or one shortly before it, has a descriptor of the file. */
bool is_open_in_caller(const struct stat *file);
