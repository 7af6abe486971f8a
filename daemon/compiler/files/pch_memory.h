/*
 * Supplies what NVRTC needs to make or use a precompiled header (PCH) in a worker that can open
 * nothing: the PCH as a file, a scratch file that NVRTC only maps, and a heap at the same address
 * every time. The "image" is the PCH as NVRTC writes it, which points into that heap.
 */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "util/span.h"

#define PCH_PATH "/.kcache-pch"

/* Reserves the heap's addresses in the fork server. Every fork server of the drop-in asks for the
 * same addresses, so that one program's PCH works for the next program. */
bool pch_memory_reserve(bool is_for_dropin);

/* Serves `bytes`, a mapping of `fd`, as PCH_PATH. For a new image, `bytes` is the room for it. */
void pch_memory_begin(int fd, struct span bytes, bool is_to_be_made);
/* Returns the size of the image that was written, or 0 if the image did not fit. */
size_t pch_memory_end(void);

/* The interposed stat and fopen call these. Each returns false for a path that is not a PCH's. */
bool pch_memory_stat(const char *path, struct stat *status, int *result);
bool pch_memory_open(const char *path, FILE **stream);

struct mapping {
    void *address;
    size_t size;
    int protection, flags, fd;
    off_t offset;
};

/* The interposed mmap calls this. It returns the address if that memory is mapped already.
 * Otherwise it returns NULL, and the caller maps `mapping`, which may have been changed. */
void *pch_memory_adjust(struct mapping *mapping);
