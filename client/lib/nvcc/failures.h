/*
 * Decides which of NVRTC's errors are worth a try with nvcc, and what to report if that fails too.
 *
 * The daemon's diagnosis is read from its message. Messages are stored with their errors and change
 * only with COMPILER_REVISION, so this holds for errors that earlier releases stored, or send.
 */
#pragma once

#include "client/lib/base/error.h"

/* Returns a clause that says what NVRTC lacks, or NULL for an error that nvcc would have too. */
const char *nvcc_reason(const kcache_error *nvrtc_error);

/* These return a new error. The first adds that nvcc can be asked for, if the source has host code.
 * The second picks the error that helps more, and mentions the other. */
kcache_error *error_offering_nvcc(const kcache_error *nvrtc_error);
kcache_error *error_of_both(const kcache_error *nvrtc_error, const kcache_error *nvcc_error);

/* Explains a run of nvcc that gave no output. `status` is waitpid's. */
kcache_error *error_from_nvcc(const char *nvcc, int status, struct span log);
