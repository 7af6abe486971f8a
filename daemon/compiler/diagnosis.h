/* Reads the tools' logs for what went wrong, and for the cure. */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* The log's first error, on one line. Empty if it has none. */
struct span diagnosis_first_error(struct span log);

/* Appends a list of the symbols that ptxas or nvJitLink found undefined, or defined twice. */
void diagnosis_undefined(struct span log, struct buffer *symbols);
void diagnosis_duplicated(struct span log, struct buffer *symbols);

/* Whether a compile or a link failed for want of a function of the device runtime. */
bool diagnosis_lacks_device_runtime(struct span log);

/* Each fails the product with a sentence that names the symbols as the source does. */
bool fail_for_undefined(struct product *product, enum failure failure, struct span symbols);
bool fail_for_duplicated(struct product *product, struct span symbols);
bool fail_for_host_call(struct product *product, struct span function);

/* Whether the log complains of main: of a whole program, which no option makes NVRTC compile. */
bool diagnosis_has_main(struct span log);

/* Rewrites a failed compile's `problem` as the sentence that helps most. Outside raw mode, it
 * also shortens a log whose errors all come of one host header. */
void diagnose_compile(const struct job_message *job, struct product *product,
                      const char *unreadable_path);
