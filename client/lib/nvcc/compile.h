/*
 * Compiles one source with nvcc, in two runs: the first makes PTX, and the second assembles that.
 * Together they take as long as one run that makes the cubin alone. Each goes through the launcher,
 * which caches it.
 */
#pragma once

#include "client/lib/nvcc/options.h"

struct nvcc_job {
    const kcache_request *request; /* for its in-memory headers and its kernel names */
    struct span name, source;      /* the name is a C string, and is not empty */
    const struct nvcc_options *options;
    const char *arch;        /* the module's: "sm_90" or "compute_90" */
    const char *source_arch; /* the number for which the source is read: "90" */
    bool is_for_link;        /* so PTX is enough */
    const char *nvcc, *socket_path /* or NULL */;
    uint64_t deadline;
};

/* Start with zeros. */
struct nvcc_result {
    struct buffer body;  /* a module_body, without the tables of symbols */
    struct buffer notes; /* lines for the log that are no part of the module */
    bool has_compiled;   /* false if every run was a hit */
    uint64_t compile_us;
};

kcache_error *nvcc_compile(const struct nvcc_job *job, struct nvcc_result *result);
void nvcc_result_free(struct nvcc_result *result);
