/*
 * The archs that -arch, -code and -gencode name. nvcc has two for a compile: the virtual arch, for
 * which the source is read and which __CUDA_ARCH__ shows, and the real arch, for which the PTX is
 * assembled. kcache takes one of each.
 */
#pragma once

#include "util/buffer.h"

/* A zeroed one is empty. */
struct targets {
    struct buffer virtual_arch, real_arch; /* "90a", or empty */
    struct buffer ptx_arch;                /* of a -code that asks for PTX */
    struct buffer unknown;                 /* a name that is no arch, for the caller to refuse */
    bool has_lto;
};

/* Each returns NULL, or the reason to refuse the option. */
const char *targets_add_arch(struct targets *targets, struct span value);
const char *targets_add_code(struct targets *targets, struct span value);
const char *targets_add_gencode(struct targets *targets, struct span value);

/*
 * Appends the module's arch, such as "sm_90" or "compute_90", or nothing if none was named. Where
 * the source is to be read for another arch, appends that to `source_arch`, such as "sm_80".
 */
void targets_settle(const struct targets *targets, struct buffer *arch, struct buffer *source_arch);
void targets_free(struct targets *targets);

/* Appends "sm_90" for "90", "9.0" or "sm90", and nothing for "native". */
void arch_translate(struct span arch, struct buffer *out);
