/* A compile's result in the client. It never changes, so threads share it freely. */
#pragma once

#include <stdatomic.h>

#include "client/lib/error.h"
#include "proto/channel.h"
#include "proto/messages.h"

struct kcache_module {
    atomic_uint references;
    char id[MODULE_ID_BYTES * 2 + 1];
    kcache_origin origin;
    uint64_t compile_us;
    struct span bytes; /* after this struct, or a mapping */
    bool is_mapped;
    struct module_body body; /* points into `bytes` */
    kcache_kernel *kernels;  /* their params follow them */
    size_t kernel_count;
};

kcache_error *module_from_frame(const struct frame *frame, kcache_module **out);
kcache_module *module_ref(const kcache_module *module);
