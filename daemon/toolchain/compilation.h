/*
 * A compilation is one run of the compiler in a worker (fork_server.h).
 *
 * A worker can open no files. It sends the daemon a probe for each path that NVRTC tries. The
 * compilation answers a probe inside the toolkit from toolkit_headers.h, and has its owner fetch
 * any other path from a client. The client's answers make up the manifest. The compilation records
 * that itself, as a worker runs users' input and is trusted only with the output of its own job.
 *
 * Every failure, even a failure to start, comes as an outcome whose body is an error_message.
 */
#pragma once

#include "daemon/cache/entry.h"
#include "daemon/cache/manifest.h"
#include "daemon/toolchain/toolchain.h"

struct compile_report {
    uint64_t header_us;    /* how long the compile ran until it had read its last header */
    bool has_rejected_pch; /* the worker was given a PCH, and compiled without it after all */
};

/* These come from the loop, never from within a call below, and may free the compilation. */
struct compilation_events {
    /* Answer with compilation_supply. The path lasts until then. */
    void (*on_file_needed)(void *owner, struct span path);
    /* The last event. The owner gets a reference to the outcome. */
    void (*on_ended)(void *owner, struct entry *outcome, struct compile_report report);
};

struct compilation_options {
    struct request *request;
    struct toolchain *toolchain;          /* NULL for a lent request */
    struct work_queue *file_work_queue;   /* reads the toolkit */
    struct work_queue *result_work_queue; /* copies and hashes the outcome */
    unsigned timeout_s;
    uint64_t memory_limit;
    uid_t user; /* whose turn its tasks take in the work queues */
};

/* A PCH to use, or a memfd to make a PCH in, in which case the outcome's body is a pch_message. */
struct pch_input {
    int fd;
    struct pch_message sizes;
    struct span manifest;            /* of the PCH. It holds for the header source. */
    struct file_numbering numbering; /* from that check. The compilation takes it. */
};

/* `pch` may be NULL. For a lent request this sets `*socket`, unless it runs out of descriptors. The
 * caller sends that socket to a client, which starts the worker on it, and then closes it. */
struct compilation *compilation_start(struct compilation_options options,
                                      const struct pch_input *pch,
                                      const struct compilation_events *events, void *owner,
                                      int *socket);
/* Kills the worker. No event follows. Takes NULL. */
void compilation_free(struct compilation *compilation);

void compilation_supply(struct compilation *compilation, const struct reported_file *seen,
                        struct span contents);

/* The manifest so far, valid until the next compilation_supply. */
struct span compilation_manifest(const struct compilation *compilation);

/* Further files come from another client, for whom the manifest so far holds. The compilation takes
 * that client's `numbering`, which tells which of its paths are links to the same file. */
void compilation_change_header_source(struct compilation *compilation,
                                      struct file_numbering numbering);
