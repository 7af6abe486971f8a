/* The two ways to a GPU that the launch benchmark compares. A failure ends the process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* NAME.cu, with NAME.cubin beside it, in the working directory. */
struct program {
    const char *name, *kernel;
    unsigned threads;
};

struct route {
    const char *name;
    /* All from nothing to a stream and a kernel that can be launched. */
    void (*open)(const struct program *program);
    uint64_t (*alloc)(size_t size);
    void *(*host_alloc)(size_t size);
    void (*upload)(uint64_t to, const void *from, size_t size);
    void (*download)(void *to, uint64_t from, size_t size);
    /* saxpy with a = 2, or cub_sort on `y`. */
    void (*launch)(uint64_t x, uint64_t y);
    void (*sync)(void);
};

extern const struct route direct_route, kcache_route;

/* By all processes. The direct route must be open. */
size_t gpu_bytes_in_use(void);
const char *gpu_name(void);
