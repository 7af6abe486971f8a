/* An entry as it travels between machines, in a bundle or through the remote. These calls block. */
#pragma once

#include "daemon/cache/entry.h"
#include "proto/worker.h"

/* The tags are fixed. It travels as one zstd frame. */
struct portable_message {
    struct span request;
    struct span manifest;
    struct span body;
    uint64_t compile_us;
    uint64_t place_count; /* as relocation.h has it; 0 if there are none, or they are not known */
    uint64_t is_private;  /* no daemon has vouched for it */
};

extern const struct schema portable_schema;

/* False if it would take more than `limit` bytes. */
bool portable_pack(const struct entry *entry, size_t place_count, size_t limit,
                   struct buffer *packed);

struct portable {
    struct buffer bytes;
    struct portable_message message; /* this and the rest point into `bytes` */
    struct job_message job;
    struct span places;
};

/* False unless every part is well-formed. Free it in either case. */
bool portable_unpack(struct span packed, struct portable *portable);
void portable_free(struct portable *portable);

/* Its entry for a toolkit in these places, or NULL if it cannot move there. */
struct entry *portable_settle(const struct portable *portable, struct span places, uid_t owner);
