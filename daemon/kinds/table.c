/* Every kind of job. docs/architecture.md says how to add one. */
#include "daemon/kinds/table.h"

#include "daemon/kinds/caller/caller.h"
#include "daemon/kinds/cuda/cuda.h"

#define CALLERS &caller_operations, .is_lent = true, .is_callers = true

/* A request is of the first kind that matches it. */
static const struct job_kind kinds[] = {
    /* A step of a link that a program makes with its own nvJitLink. */
    {"lent link", cuda_is_lent_link, &cuda_operations, .is_link = true, .is_lent = true},
    /* A source that a program compiles with its own NVRTC, which is not the daemon's. */
    {"lent nvrtc", cuda_is_lent, &cuda_operations, .is_lent = true, .may_use_pch = true},
    /* Modules and files that the daemon's nvJitLink links. */
    {"link", cuda_is_link, &cuda_operations, .is_link = true},
    /* A source whose options go to the daemon's NVRTC as they are, with no headers added. */
    {"raw nvrtc", cuda_is_raw, &cuda_operations, .may_use_pch = true},
    /* A source with nvcc's options, which sees the toolkit's headers and the stand-ins. */
    {"nvrtc", cuda_is_job, &cuda_operations, .uses_toolkit_headers = true, .may_use_pch = true},
    /* Named blobs that some code of the caller's makes for a key. */
    {"keyed", caller_is_keyed, CALLERS, .tool = TOOL_IS_KEYED},
    /* One run of a compiler's program, which the launcher starts and watches. */
    {"nvcc", caller_is_nvcc, CALLERS, .tool = TOOL_IS_NVCC},
    {"ptxas", caller_is_ptxas, CALLERS, .tool = TOOL_IS_PTXAS},
    {"host compiler", caller_is_host_compiler, CALLERS, .tool = TOOL_IS_HOST_COMPILER},
};

const struct job_kind *job_kind_of(struct span request) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (kinds[i].matches(request))
            return &kinds[i];
    }
    return NULL;
}
