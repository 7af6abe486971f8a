#include "daemon/compiler/sandbox/interference.h"

#include <stdatomic.h>

#include "daemon/compiler/job/text_set.h"
#include "daemon/compiler/sandbox/sandbox.h"

static const char *_Atomic first_sentence;
static enum failure first_failure;

void interference_note(enum failure failure, const char *sentence) {
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&first_sentence, &none, sentence))
        first_failure = failure;
}

void interference_reset(void) {
    first_sentence = NULL;
    sandbox_forget_refusals();
}

/* NVRTC also runs out of memory in pools of its own, where no call to libc fails. */
static bool blames_memory(struct span log) {
    return contains_any(log, "error: out of memory|ERROR: out of memory|NVVM_ERROR_OUT_OF_MEMORY|"
                             "Memory allocation failure|insufficient address space|std::bad_alloc");
}

void interference_check(struct job_output *output, bool is_raw) {
    bool is_compile_error = output->failure == FAILURE_COMPILE;
    if (!is_compile_error && output->failure != FAILURE_NONE)
        return;
    bool has_printed = sandbox_has_printed();
    const char *call = sandbox_first_refusal();
    if (first_sentence)
        job_output_fail(output, first_failure, "%s", first_sentence);
    else if (is_compile_error && blames_memory(buffer_span(&output->log)))
        job_output_fail(output, FAILURE_LIMIT,
                        "NVRTC ran out of memory of its own; shrink large arrays and templates");
    else if (call)
        job_output_fail(
            output, FAILURE_INVALID,
            "the compile needs the system call %s, which kcache's sandbox refuses; remove "
            "any option that makes a part of NVRTC use a file or another program",
            call);
    else if (has_printed && (is_raw || is_compile_error))
        job_output_fail(
            output, FAILURE_INVALID,
            "NVRTC printed something outside its log, which a cached compile cannot do; "
            "remove any option that asks a part of it for help, a version or a dump");
}
