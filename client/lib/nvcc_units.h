/* Has nvcc compile those units of a batch (batch.c) that ask for nvcc, or that NVRTC could not. */
#pragma once

#include "client/lib/rpc.h"

struct nvcc_unit {
    const kcache_request *request;
    struct link_record input;
    /* Holds NVRTC's error, if NVRTC was asked. Gets an error, or a module that has only its bytes:
     * the daemon must still import or link those. */
    struct rpc *rpc;
    bool is_linked; /* set if the request has link inputs, and on return if it has -dlink */
};

/* Compiles the units side by side, each on a thread, with at most one for each processor. */
void nvcc_units_compile(kcache_client *client, struct nvcc_unit *units, size_t count,
                        uint64_t deadline);
