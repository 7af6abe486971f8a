/*
 * A libcuda.so.1 for machines with no GPU. It is never installed. GPU memory is memfds, a stream is
 * a thread, and a kernel is a C function of the same name. It keeps the real driver's traps: a
 * fault ends the context, new memory is not blank, text is written out only by a synchronizing
 * call, and loading, unloading, unpinning or making a stream waits for every stream and stalls
 * every thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    INVALID_IMAGE = 200,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    ASSERTION = 710,
    COOPERATIVE_LAUNCH_TOO_LARGE = 720,
    INVALID_CLUSTER_SIZE = 912,

    MULTIPROCESSORS = 4,
    BLOCKS_PER_MULTIPROCESSOR = 2,
    MOST_SHARED_BYTES = 227 << 10,
    MEMORY_BYTES = 1 << 30,
};

struct module;

struct launch {
    struct module *module;
    unsigned grid[3], block[3], shared_bytes, cluster_blocks;
    const void *args;
    size_t args_size;
    void *stream;
    int device;
};

struct fake_kernel {
    const char *name;
    int (*run)(const struct launch *); /* 0, or the fault */
    int static_shared_bytes;
};

struct function {
    struct function *next;
    struct module *module;
    const struct fake_kernel *kernel;
    int most_dynamic_shared, device;
};

/* NULL if no test runs it. */
const struct fake_kernel *fake_kernel_named(const char *name);
void *module_variable(const struct module *module, const char *symbol, size_t *size);

bool memory_is_mapped(const void *address);

int current_device(void);
int cuCtxGetCurrent(void **context);

/* Queues `run(copy of data)` on the stream `thing`. */
int stream_add(void *thing, int (*run)(void *), const void *data, size_t size);
int context_error(void);
void context_drain(void);
void context_print(bool is_error, const char *text);

static inline void *pointer_to(uint64_t address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}
