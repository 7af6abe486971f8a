/* With the sources of client/dropin/loader this makes the probe drop-in, which shows which calls
 * are hooked. It adds HOOK_MARK to the results of the calls that it answers. Before it passes a
 * call on, it overwrites errno and the caller-saved registers, and writes a dot to standard
 * error. */
#include <errno.h>
#include <string.h>
#include <unistd.h>
#ifdef __aarch64__
#include <sys/auxv.h>
#endif

#include "client/dropin/hooks.h"
#include "client/dropin/triton.h"
#include "tests/loader/fake_nvrtc.h"

/* The compiler keeps nothing in vector registers across a call of this, so they are not listed. */
__attribute__((noinline)) static void spoil_registers(void) {
#if defined(__x86_64__)
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n pcmpeqd %%xmm\\n, %%xmm\\n\n .endr\n"
                     ".irp name, rax, rdi, rsi, rdx, rcx, r8, r9, r10\n mov $0, %%\\name\n .endr"
                     :
                     :
                     : "rax", "rdi", "rsi", "rdx", "rcx", "r8", "r9", "r10");
#elif defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_SVE)
        __asm__ volatile(".arch_extension sve\n"
                         ".irp n, 0, 1, 2, 3, 4, 15\n pfalse p\\n\\().b\n .endr");
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8\n mov x\\n, -1\n .endr\n"
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 16, 23\n movi v\\n\\().16b, 255\n .endr"
                     :
                     :
                     : "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "v8");
#endif
}

static bool answer(const struct hook *hook, void *const *args, int *result) {
    if (strncmp(hook->name, "nvrtcProbe", strlen("nvrtcProbe")) == 0) {
        *result = ((int (*)(void *))hook->real)(args[0]) + HOOK_MARK;
        return true;
    }
    errno = write(STDERR_FILENO, ".", 1) == 1 ? EDOM : ERANGE;
    spoil_registers();
    return false;
}

static bool wants(const char *symbol) {
    return strstr(symbol, "nvrtc") && strcmp(symbol, "nvrtcVersion") != 0;
}

const struct interposer nvrtc_interposer = {"libnvrtc", wants, answer};
const struct interposer jitlink_interposer = {"libnvJitLink", wants, answer};

/* The loader's tests load no Triton. */
void triton_notice_object(const char *name) {
    (void)name;
}

void triton_start_if_noticed(void) {
}
