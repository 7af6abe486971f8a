/* Helpers for starting and being a child process. */
#pragma once

/* Closes every descriptor from `first` up. */
void close_fds_from(int first);

/* The path of a program or folder that comes with kcached, in the build folder or installed. Free
 * it. */
char *helper_path(const char *name);
