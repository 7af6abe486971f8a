/* Has nvcc compile those units of a batch (batch.c) that ask for nvcc, or that have host code. */
#pragma once

#include "client/lib/rpc.h"

struct nvcc_unit {
    const kcache_request *request;
    struct link_record input;
    /* Holds NVRTC's error or module, if NVRTC was asked. Such a module stays if nvcc fails. A
     * module from nvcc has only its bytes: the daemon must still import or link those. */
    struct rpc *rpc;
    bool is_linked;     /* set if the request has link inputs, and on return if nvcc took -dlink */
    const char *reason; /* why NVRTC's result will not do; NULL if NVRTC was not asked */
    bool has_replaced_module; /* set on return if nvcc's module took the place of NVRTC's */
};

/* Sets and returns the reason, for a unit that NVRTC has been asked for. */
const char *nvcc_unit_find_reason(struct nvcc_unit *unit);

/* Compiles the units side by side, each on a thread, with at most one for each processor. */
void nvcc_units_compile(kcache_client *client, struct nvcc_unit *units, size_t count,
                        uint64_t deadline);
