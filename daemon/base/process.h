/* Helpers for starting and being a child process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Root, and the user that this process runs as. */
bool user_is_privileged(uid_t user);

/* Fills `kept` with those variables of the NULL-terminated `names` that are set, and a NULL. */
void keep_environment(const char *const *names, char **kept);

/* Closes every descriptor from `first` up. */
void close_fds_from(int first);

/* The path of a program or folder that comes with kcached, in the build folder or installed. Free
 * it. */
char *helper_path(const char *name);
