#include "tests/options/nvcc.h"

#include "tests/support/dropin.h"

void need_nvcc(void) {
    if (run(WORDS("sh", "-c", "command -v nvcc"))->status != 0)
        skip();
}

struct process *nvcc(const char *const *first, const char *const *second) {
    return run(joined(joined(WORDS("nvcc"), first), second));
}
