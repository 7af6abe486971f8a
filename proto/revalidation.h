/*
 * The short ways to a hit. A client that has sent a PREFACE may be asked for the stamps of a whole
 * manifest at once, and may be told how to see by itself that a module is still right.
 */
#pragma once

#include "proto/messages.h"
#include "util/fast_hash.h"

/* Concerns the requests that follow it. It has no reply. */
struct batch_header_message {
    uint64_t wants_invalidation_fd;
    /* The requests with these ids were all made before this: one look at a file will do for them.
     */
    uint64_t first_id, last_id;
    /* What those are likely to be asked, and the answer. */
    struct span paths; /* list */
    struct span stamps;
    struct span repeats;     /* list of repeat_record */
    uint64_t lends_for_pchs; /* it lets a worker outlast the request whose LEASE says so */
    uint64_t is_observer;    /* its requests only examine the cache, and count in no statistic */
};

/* Hits that the client has served by itself. */
struct repeat_record {
    struct span id;
    uint64_t count;
    uint64_t compile_us;
};

/* Asks for the stamps of these paths or, if it has them, says that they prove the module to come.
 */
struct stamp_query_message {
    uint64_t number; /* by which the module names its proof */
    struct span paths;
    struct span stamps;
    struct span known; /* with a question: the keys of stamps, any of which is a proof */
};

bool stamps_are_known(struct span stamps, struct span known);

/* The proof of a module for which the PREFACE's paths and stamps were enough. */
#define PROOF_IN_BATCH_HEADER UINT64_MAX

struct stamps_message {
    uint64_t are_known;
    /* These two only if the stamps are known, and some path is frozen. */
    struct span stamps;
    struct span frozen; /* a byte for each path: 1 if it need not be asked about again */
};

/* Stamps are a run of these, one for each path, each followed by `size` bytes. */
struct stamp_header {
    uint8_t state; /* enum file_state */
    uint8_t size;
};

static inline void stamps_append(struct buffer *stamps, enum file_state state, struct span stamp) {
    buffer_append(stamps, span_of(&(struct stamp_header){state, (uint8_t)stamp.size},
                                  sizeof(struct stamp_header)));
    buffer_append(stamps, stamp);
}

/* Takes one, with its header, off the run. False at the end, or where the rest is cut short. */
static inline bool stamps_next(struct span *stamps, struct span *one) {
    size_t size = sizeof(struct stamp_header);
    if (stamps->size < size || stamps->size < (size += (uint8_t)stamps->data[1]))
        return false;
    *one = span_of(stamps->data, size);
    *stamps = span_skip(*stamps, size);
    return true;
}

extern const struct schema batch_header_schema, repeat_schema, stamp_query_schema, stamps_schema;
