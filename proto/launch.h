/*
 * What a client and its executor say on their socket: all that is too rare for a ring. One reply
 * with the same id ends each request, and MESSAGE_ERROR can end any. The client chooses the slots;
 * to fill one that is taken replaces what it held. Numbers and tags are never reused.
 */
#pragma once

#include "proto/messages.h"

/* Each but LOAD carries a resource_message with the fields that are named. */
enum launch_message_type {
    LAUNCH_HELLO = 32,       /* gives the mailbox's descriptor, and in size the unit of a slab */
    LAUNCH_OPEN_QUEUE = 33,  /* slot, position; gives the queue's descriptor */
    LAUNCH_CLOSE_QUEUE = 34, /* slot */
    LAUNCH_CREATE_SLAB = 35, /* size; gives address and a descriptor */
    LAUNCH_IMPORT_SLAB = 36, /* address, size and a descriptor */
    LAUNCH_FREE_SLAB = 37,   /* address, or the request_id of the latest CREATE_SLAB */
    LAUNCH_ADD_HOST = 38,    /* slot, size and a sealed memfd */
    LAUNCH_REMOVE_HOST = 39, /* slot */
    LAUNCH_LOAD = 40,        /* load_message; gives bounds */
    LAUNCH_UNLOAD = 41,      /* slot */
    LAUNCH_FIND_GLOBAL = 42, /* slot, symbol; gives address and size */

    LAUNCH_DONE = 96,
};

/* A failure that the library handles: this executor cannot do it now, and another could. */
enum { FAILURE_ELSEWHERE = 100 };

struct resource_message {
    uint64_t slot;
    uint64_t address;
    uint64_t size;
    uint64_t position;
    struct span symbol;
    struct span bounds;    /* list of bounds_record, one for each kernel */
    uint64_t is_returning; /* the client had this queue or host buffer in an earlier executor */
    uint64_t request_id;
};

struct load_message {
    uint64_t slot;
    struct span image;
    struct span kernels; /* list of kernel_record */
    uint64_t is_shared;
    uint64_t variable_bytes;
};

/* What this GPU allows a kernel. */
struct bounds_record {
    uint64_t most_threads;
    uint64_t most_shared_bytes; /* dynamic */
};

static inline bool image_uses_heap(struct span image) {
    return span_contains(image, "malloc");
}

extern const struct schema resource_schema, load_schema, bounds_schema;
