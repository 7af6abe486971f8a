/* Gives libFuzzer the target that $KCACHE_FUZZ_TARGET names. */
#include <stdlib.h>

#include "tests/fuzz/target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *chosen_target(void) {
    struct span name = span_text(getenv("KCACHE_FUZZ_TARGET"));
    for (size_t i = 0; fuzz_target_at(i); i++) {
        if (span_is(name, fuzz_target_at(i)->name))
            return fuzz_target_at(i);
    }
    fuzz_fail(__FILE__, __LINE__, "$KCACHE_FUZZ_TARGET names a target");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct fuzz_target *target;
    if (!target)
        target = chosen_target();
    if (size <= MOST_INPUT_BYTES)
        target->check(span_of(data, size));
    return 0;
}
