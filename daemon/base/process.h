/* Helpers for starting and being a child process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* True for root, and for the user that this process runs as. */
bool user_is_privileged(uid_t user);

/* Closes every descriptor from `first` up. */
void close_fds_from(int first);

/* Returns the path that helper_locate finds. The caller frees it. */
char *helper_path(const char *name);
