/* How the driver describes memory that processes share by descriptor. */
#pragma once

#include <stdint.h>

enum { MEMORY_PINNED = 1, MEMORY_HANDLE_IS_FD = 1, MEMORY_ON_DEVICE = 1, MEMORY_READ_WRITE = 3 };

struct memory_location {
    int type;
    int device;
};

/* CUmemAllocationProp. */
struct memory_properties {
    int type;
    int handle_types;
    struct memory_location location;
    uint64_t unused[2];
};

/* CUmemAccessDesc. */
struct memory_access {
    struct memory_location location;
    int flags;
};
