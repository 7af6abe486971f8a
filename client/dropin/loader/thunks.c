#include "client/dropin/loader/thunks.h"

#include <errno.h>
#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

struct hook thunk_hooks[MOST_HOOKS];
bool thunks_save_wide_vectors; /* thunks.S may use XSAVE on x86-64, or SVE on AArch64 */

void thunks_init(void) {
#if defined(__x86_64__)
    unsigned eax, ebx, ecx, edx;
    thunks_save_wide_vectors = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_OSXSAVE);
#else
    thunks_save_wide_vectors = getauxval(AT_HWCAP) & HWCAP_SVE;
#endif
}

bool thunk_dispatch(unsigned index, void *const *args, int *result, void **real) {
    const struct hook *hook = &thunk_hooks[index];
    int error = errno;
    bool is_answered =
        hook->library->is_fully_hooked && hook->library->interposer->answer(hook, args, result);
    *real = hook->real;
    errno = error;
    return is_answered;
}
