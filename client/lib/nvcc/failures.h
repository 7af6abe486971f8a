/*
 * Decides which of NVRTC's results are worth a try with nvcc, and what to report if that fails too.
 *
 * The daemon's diagnosis is read from its message. Messages are stored with their errors and change
 * only with COMPILER_REVISION, so this holds for errors that earlier releases stored, or send.
 */
#pragma once

#include "client/lib/base/error.h"

/* These return a clause that says why nvcc should compile the source, or NULL. The first is for a
 * source that NVRTC failed on, and the second for one that NVRTC compiled. */
const char *nvcc_reason(const kcache_error *nvrtc_error, const kcache_request *request,
                        struct span name, struct span source);
const char *nvcc_reason_despite(struct span nvrtc_log, struct span nvrtc_ptx);

bool ptx_calls_device_runtime(struct span ptx);

/* These return a new error. The first adds that nvcc can be asked for, if the source has host code.
 * The second picks the error that helps more, and mentions the other. */
kcache_error *error_offering_nvcc(const kcache_error *nvrtc_error);
kcache_error *error_of_both(const kcache_error *nvrtc_error, const kcache_error *nvcc_error,
                            const char *reason);

/* Explains a run of nvcc that gave no output. `status` is waitpid's. */
kcache_error *error_from_nvcc(const char *nvcc, int status, struct span log);
