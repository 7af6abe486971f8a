/*
 * Decides which GPU architecture (arch) a request is compiled for.
 *
 * nvcc has two archs for a compile. The source is read for the virtual arch, which __CUDA_ARCH__
 * shows, and the PTX is assembled for the real arch. The options -arch, -code and -gencode name
 * these targets, and kcache accepts one of each. The default is the arch of the daemon's GPU.
 */
#pragma once

#include "proto/wire.h"

enum { ARCH_NAME_BYTES = 32 };

/* Appends "sm_90" for "90", "9.0" or "sm90", nothing for "native", and other names unchanged. */
void arch_translate(struct span arch, struct buffer *out);

/* What the options have named so far. Start with zeros. */
struct targets {
    struct buffer virtual_arch, real_arch; /* a number such as "90a", or empty */
    struct buffer ptx_arch;                /* the number in the first -code=compute_NN */
    struct buffer unknown;                 /* a name that is no arch, for arch_choose to refuse */
    bool has_lto;
};

/* Each takes the value of the option in its name. It returns NULL, or the reason to refuse it. */
const char *targets_add_arch(struct targets *targets, struct span value);
const char *targets_add_code(struct targets *targets, struct span value);
const char *targets_add_gencode(struct targets *targets, struct span value);

/* Appends the module's arch, such as "sm_90" or "compute_90", or nothing if none was named. If the
 * virtual arch differs from the real one, appends it to `source_arch`, in the form "sm_80". */
void targets_resolve(const struct targets *targets, struct buffer *arch,
                     struct buffer *source_arch);
void targets_free(struct targets *targets);

/* Writes the arch to compile for: `asked`, or if that is empty the best for `gpu_arch` (90 for
 * sm_90, 0 for no GPU). `supported` lists NVRTC's arch numbers. Returns false, with a sentence in
 * `problem`, if NVRTC has no such arch. */
bool arch_choose(struct span asked, unsigned gpu_arch, struct span supported,
                 char arch[ARCH_NAME_BYTES], struct buffer *problem);
