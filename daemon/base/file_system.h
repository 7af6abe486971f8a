/* Questions about files that may change under a daemon that runs for months. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether `path` still leads to the file that `fd` has open. */
bool file_is_at(int fd, const char *path);

/* Whether a user other than root and this process's could replace the folder's files. */
bool folder_is_open_to_others(const char *path);

/* Returns 0 if there is no such file. */
uint64_t file_size(const char *path);

/* Returns the space left for an ordinary user on the disk of `path`; UINT64_MAX if unknown. */
uint64_t free_bytes_at(const char *path);
