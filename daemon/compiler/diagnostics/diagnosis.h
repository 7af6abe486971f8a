/* Finds what went wrong in the log of a compile or link. hints.h suggests fixes for a source. */
#pragma once

#include "daemon/compiler/job/job_output.h"

#define INT64_CAUSE "int64_t is long long here but long under nvcc"

/* Returns the first line of the log's first error, or an empty span. */
struct span diagnosis_first_error(struct span log);

/* These add to a list the symbols that ptxas or nvJitLink found undefined, or defined twice. */
void diagnosis_undefined(struct span log, struct buffer *symbols);
void diagnosis_duplicated(struct span log, struct buffer *symbols);

/* Whether a compile or a link failed for want of a function of the device runtime. */
bool diagnosis_lacks_device_runtime(struct span log);

/* These fail the job with a sentence that names the symbols as the source does, and return
 * false. */
bool diagnosis_fail_undefined(struct job_output *output, enum failure failure, struct span symbols);
bool diagnosis_fail_duplicated(struct job_output *output, struct span symbols);
bool diagnosis_fail_host_call(struct job_output *output, struct span function);

/* Whether an error quotes a main function. No option makes NVRTC compile a whole program. */
bool diagnosis_has_main(struct span log);
