#include "daemon/compiler/mishap.h"

#include <stdatomic.h>

#include "daemon/compiler/sandbox.h"

static const char *_Atomic first_sentence;
static enum failure first_failure;

void mishap_note(enum failure failure, const char *sentence) {
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&first_sentence, &none, sentence))
        first_failure = failure;
}

void mishap_reset(void) {
    first_sentence = NULL;
    sandbox_forget_refusals();
}

/* NVRTC also runs out of memory in pools of its own, where no call to libc fails. */
static bool blames_memory(struct span log) {
    static const char *const complaints[] = {
        "error: out of memory",      "ERROR: out of memory",       "NVVM_ERROR_OUT_OF_MEMORY",
        "Memory allocation failure", "insufficient address space", "std::bad_alloc",
    };
    for (size_t i = 0; i < COUNT_OF(complaints); i++) {
        if (span_contains(log, complaints[i]))
            return true;
    }
    return false;
}

void mishap_judge(struct product *product, bool is_raw) {
    bool is_compile_error = product->failure == FAILURE_COMPILE;
    if (!is_compile_error && product->failure != FAILURE_NONE)
        return;
    bool has_printed = sandbox_has_printed();
    const char *call = sandbox_first_refusal();
    if (first_sentence)
        product_fail(product, first_failure, "%s", first_sentence);
    else if (is_compile_error && blames_memory(buffer_span(&product->log)))
        product_fail(product, FAILURE_LIMIT,
                     "NVRTC ran out of memory of its own; shrink large arrays and templates");
    else if (call)
        product_fail(product, FAILURE_INVALID,
                     "the compile needs the system call %s, which kcache's sandbox refuses; remove "
                     "any option that makes a part of NVRTC use a file or another program",
                     call);
    else if (has_printed && (is_raw || is_compile_error))
        product_fail(product, FAILURE_INVALID,
                     "NVRTC printed something outside its log, which a cached compile cannot do; "
                     "remove any option that asks a part of it for help, a version or a dump");
}
