/*
 * One run of the compiler in a worker. It answers the worker's questions about toolkit files, has
 * its owner fetch the rest from a client, and records the manifest itself: a worker runs users'
 * input, and is trusted with nothing but the output of its own job.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/cache/manifest.h"
#include "daemon/toolchain/toolchain.h"

struct compilation;

struct compilation_events {
    /* From inside compilation_start, for a lent request. `socket` is borrowed. */
    void (*needs_worker)(void *owner, int socket);

    /* These two come from the loop, never from inside a call below, and may free the compilation.
     */
    /* Answer with compilation_supply. The path lasts until then. */
    void (*needs_file)(void *owner, struct span path);
    /* The last event. The owner gets a reference to the outcome. */
    void (*ended)(void *owner, struct entry *outcome);
};

/* A precompiled header to use, or a memfd to make one in. The body of that outcome is a
 * pch_message. */
struct pch_input {
    int fd;
    struct pch_message sizes;
    struct span manifest; /* which holds for the feeder, as `numbering` has numbered its files */
    struct file_numbering numbering;
};

struct compilation_options {
    struct pch_input
        *pch_input; /* or NULL. Only compilation_start reads it, and takes its numbering. */
    struct request *request;
    struct toolchain *toolchain;          /* NULL for a lent request */
    struct work_queue *file_work_queue;   /* reads the toolkit */
    struct work_queue *result_work_queue; /* copies and hashes the outcome */
    unsigned timeout_s;
    uint64_t memory_limit;
    uid_t user; /* whose turn its work in the lanes takes */
};

struct compilation *compilation_start(struct compilation_options options,
                                      const struct compilation_events *events, void *owner);
/* Kills the worker. Takes NULL. */
void compilation_free(struct compilation *compilation);

void compilation_supply(struct compilation *compilation, const struct reported_file *seen,
                        struct span contents);

/*
 * Further files come from another client, for whom the manifest so far holds. Its files are other
 * ones, so links among them are told by its `numbering`, which the compilation now owns.
 */
void compilation_change_header_source(struct compilation *compilation,
                                      struct file_numbering numbering);

/* The manifest so far, valid until the next compilation_supply. */
struct span compilation_manifest(const struct compilation *compilation);

struct compile_report {
    uint64_t header_us; /* until it had asked for its last file */
    bool has_rejected_pch;
};

struct compile_report compilation_report(const struct compilation *compilation);
