/*
 * What NVRTC needs of the system to make or use a precompiled header, in a worker that can open
 * nothing: the PCH as a file, a scratch file that it only maps, and a heap at the same address
 * every time.
 */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "util/span.h"

#define PCH_PATH "/.kcache-pch"

/* In the fork server. It only reserves addresses. Lent servers all ask for the same ones, so that
 * one program's PCH works for the next. */
bool pch_memory_reserve(bool is_lent);

/* `bytes` is all of `fd`, mapped. Of an image to be made, the size is the room that there is. */
void pch_memory_begin(int fd, struct span bytes, bool is_to_be_made);
/* Returns how much was written; 0 if it did not fit. */
size_t pch_memory_end(void);

/* For the functions that stand in for libc's. Each is false if the call is none of this file's
 * business. */
bool pch_memory_stat(const char *path, struct stat *status, int *result);
bool pch_memory_open(const char *path, FILE **stream);

struct mapping {
    void *address;
    size_t size;
    int protection, flags, fd;
    off_t offset;
};

/* Returns the address if that memory is there already, and NULL if it is to be mapped. */
void *pch_memory_adjust(struct mapping *mapping);
