/*
 * The requests that a client sends to its executor on their socket: everything that is too rare to
 * need a ring (ring.h). Each request gets one reply with the same id, LAUNCH_DONE or MESSAGE_ERROR.
 * A slot is an index, chosen by the client, that names a queue, host buffer or module. Filling a
 * slot that is taken replaces what it held. Message numbers and field tags are never reused.
 */
#pragma once

#include "proto/messages.h"

/* Every request but LAUNCH_LOAD carries a resource_message, with the fields named here. */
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

/* This executor cannot serve the request now, but another could. The library handles this. */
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

/* The largest launch of a kernel that this GPU allows. */
struct bounds_record {
    uint64_t most_threads;
    uint64_t most_shared_bytes; /* dynamic */
};

/* True if the module's kernels may call malloc, whose memory is lost with the executor. */
static inline bool image_uses_heap(struct span image) {
    return span_contains(image, "malloc");
}

extern const struct schema resource_schema, load_schema, bounds_schema;

/* For naming, in a message, the kernels that were unfinished when an executor ended. */
#define IN_FLIGHT_TITLE "; in flight: "
enum { MOST_KERNELS_NAMED = 8 };

/* Adds `name` to a wire list, unless the list has it. */
void kernel_list_add(struct buffer *names, struct span name);
/* Appends `title` and the first MOST_KERNELS_NAMED names, or nothing if the list is empty. */
void kernel_list_print(struct buffer *out, const char *title, struct span names);
