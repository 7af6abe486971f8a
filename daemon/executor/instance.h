/*
 * An instance is a module that is loaded in the context and ready for launches. A module without
 * mutable variables has one shared instance for all sessions, which stays cached for a while after
 * its last use. Any thread may acquire and release instances.
 */
#pragma once

#include "daemon/executor/backlog.h"
#include "util/list.h"

struct instance {
    struct list node; /* `node` and `users` are under the cache's lock; the rest is constant */
    unsigned users;
    bool is_shared, uses_heap;
    uint64_t bytes;
    void *module;
    struct buffer image;  /* kept only if shared, for comparison with later requests */
    struct buffer table;  /* list of kernel_record */
    struct buffer bounds; /* list of bounds_record */
    size_t kernel_count;
    struct kernel kernels[];
};

/* Fails with FAILURE_ELSEWHERE if the module must be loaded and running kernels prevent that. */
struct instance *instance_acquire(const struct load_message *load, struct problem *problem);

/* Unloading happens later, behind the gate, so busy queues may go on using the instance. */
void instance_release(struct instance *instance);

/* An estimate of the GPU memory that the module takes. */
static inline uint64_t load_bytes(const struct load_message *load) {
    return load->image.size + (load->variable_bytes < INT64_MAX ? load->variable_bytes : INT64_MAX);
}
