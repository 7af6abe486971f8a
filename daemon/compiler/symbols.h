/* The kernels and variables of a compiled module, read from its cubin or its PTX. */
#pragma once

#include "proto/messages.h"

struct symbols {
    struct buffer kernels; /* list of kernel_record */
    struct buffer globals; /* list of global_record */
};

void symbols_free(struct symbols *symbols);

/* False if the bytes are not a well-formed cubin. */
bool symbols_from_cubin(struct symbols *symbols, struct span cubin);
void symbols_from_ptx(struct symbols *symbols, struct span ptx);

/* For the two readers. These fill in the source names, and skip what the compiler made up. */
void symbols_add_kernel(struct symbols *symbols, struct kernel_record kernel);
void symbols_add_global(struct symbols *symbols, struct span symbol, uint64_t size);
