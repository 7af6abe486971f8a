/* One module as it is loaded in the context, with all that a launch needs made ready. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/executor/problem.h"
#include "util/list.h"

struct kernel {
    const struct instance *instance;
    const char *name;
    void *function;
    size_t args_size;   /* as the client packs them */
    struct span params; /* list of param_record, if the driver lays them out otherwise; or empty */
    bool suits_graphs;
    struct bounds_record bounds;
};

struct instance {
    struct list node; /* these two are instances.c's */
    unsigned users;

    bool is_shared;
    bool is_ptx, prints, asserts, uses_heap, launches_kernels;
    uint64_t bytes;
    void *module;
    struct buffer image;  /* kept if shared, to compare */
    struct buffer table;  /* list of kernel_record */
    struct buffer bounds; /* list of bounds_record */
    size_t kernel_count;
    struct kernel kernels[];
};

/* Both need the gate closed. NULL, with a problem, on failure. */
struct instance *instance_load(const struct load_message *load, struct problem *problem);
void instance_unload(void *thing);

/* About what it takes of the GPU's memory. */
static inline uint64_t load_bytes(const struct load_message *load) {
    return load->image.size + (load->variable_bytes < INT64_MAX ? load->variable_bytes : INT64_MAX);
}
