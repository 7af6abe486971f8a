#include "daemon/compiler/sandbox/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "util/io.h"

/* The kernel leaves at least this much room below the main stack. */
enum { STACK_LIMIT = 128 << 20 };
enum { STDERR_LIMIT = 16 << 20 };

/* clang-format off */
static const int harmless_calls[] = {
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise),
    SCMP_SYS(close), SCMP_SYS(poll), SCMP_SYS(ppoll),
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
    SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(getrusage),
    SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep),
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom),
    SCMP_SYS(exit), SCMP_SYS(exit_group),
};
/* clang-format on */

enum { NO_CALL = -1 };

static bool is_entered;
static _Atomic int first_refused = NO_CALL;
static _Atomic bool has_tried_stdout;
static off_t stderr_seen;

/* Where the kernel keeps a call's first two arguments and its result, in a signal's context. */
#if defined(__x86_64__)
#define FIRST_ARGUMENT(context) ((context)->uc_mcontext.gregs[REG_RDI])
#define SECOND_ARGUMENT(context) ((context)->uc_mcontext.gregs[REG_RSI])
#define RESULT(context) ((context)->uc_mcontext.gregs[REG_RAX])
#elif defined(__aarch64__)
#define FIRST_ARGUMENT(context) ((context)->uc_mcontext.regs[0])
#define SECOND_ARGUMENT(context) ((context)->uc_mcontext.regs[1])
#define RESULT(context) ((context)->uc_mcontext.regs[0])
#else
#error "NVRTC exists for x86-64 and AArch64 alone"
#endif

/* libc and LLVM ask about the machine and about the standard streams, to size their buffers and
 * thread pools, and have defaults to fall back on. */
static bool is_routine(int call, const char *path) {
    switch (call) {
    case SYS_fstat:
    case SYS_ioctl:
    case SYS_lseek:
    case SYS_sysinfo:
        return true;
    case SYS_newfstatat:
        return !path || !path[0];
    case SYS_openat:
        return path && (span_starts_with(span_text(path), span_text("/proc/")) ||
                        span_starts_with(span_text(path), span_text("/sys/")));
    default:
        return false;
    }
}

/* The filter has already blocked the call. This handler only records the call and sets its result,
 * so a worker that replaced the handler would gain nothing. */
static void on_refusal(int signal_number, siginfo_t *info, void *untyped_context) {
    (void)signal_number;
    ucontext_t *context = untyped_context;
    int call = info->si_syscall, none = NO_CALL;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the pointer comes from a register
    const char *path = (const char *)SECOND_ARGUMENT(context);
    if ((call == SYS_write || call == SYS_writev) && FIRST_ARGUMENT(context) == STDOUT_FILENO)
        has_tried_stdout = true;
    else if (!is_routine(call, path))
        atomic_compare_exchange_strong(&first_refused, &none, call);
    RESULT(context) = -EPERM;
}

/* A crash must end the worker. NVRTC could otherwise catch one, such as a stack that has met its
 * limit, and report it as an error in the source. */
static bool fix_signal_handlers(void) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < COUNT_OF(crashes); i++)
        signal(crashes[i], SIG_DFL);
    sigset_t refusals;
    sigemptyset(&refusals);
    sigaddset(&refusals, SIGSYS);
    struct sigaction action = {.sa_sigaction = on_refusal, .sa_flags = SA_SIGINFO};
    return sigaction(SIGSYS, &action, NULL) == 0 && sigprocmask(SIG_UNBLOCK, &refusals, NULL) == 0;
}

const char *sandbox_first_refusal(void) {
    static char name[64];
    if (first_refused == NO_CALL)
        return NULL;
    char *known = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, first_refused);
    snprintf(name, sizeof name, "%s", known ? known : "of an unknown name");
    free(known);
    return name;
}

bool sandbox_has_printed(void) {
    if (!is_entered)
        return false;
    fflush(stdout);
    fflush(stderr);
    return has_tried_stdout || pread(STDERR_FILENO, &(char){0}, 1, stderr_seen) > 0;
}

void sandbox_forget_refusals(void) {
    char bytes[4096];
    for (ssize_t count;
         is_entered && (count = pread(STDERR_FILENO, bytes, sizeof bytes, stderr_seen)) > 0;)
        stderr_seen += count;
    first_refused = NO_CALL;
    has_tried_stdout = false;
}

static bool lower_limit(int resource, rlim_t wanted) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

static uint64_t mapped_bytes(void) {
    SCOPED_BUFFER(statm);
    file_read("/proc/self/statm", 256, &statm);
    return strtoull(buffer_text(&statm), NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static bool add_rules(scmp_filter_ctx filter, int socket) {
    const struct {
        uint32_t action;
        int call;
        struct scmp_arg_cmp condition;
    } rules[] = {
        {SCMP_ACT_ALLOW, SCMP_SYS(sendmsg), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)socket, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(recvmsg), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)socket, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(write), SCMP_A0(SCMP_CMP_NE, STDOUT_FILENO, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(writev), SCMP_A0(SCMP_CMP_NE, STDOUT_FILENO, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(pread64), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(sched_getaffinity), SCMP_A0(SCMP_CMP_EQ, 0, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0)},
        /* NVRTC raises its stack limit, which would work under a root daemon. Feign success. */
        {SCMP_ACT_ERRNO(0), SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_NE, 0, 0)},
        /* Feigned success also keeps the handlers as fix_signal_handlers left them. */
        {SCMP_ACT_ALLOW, SCMP_SYS(rt_sigaction), SCMP_A1(SCMP_CMP_EQ, 0, 0)},
        {SCMP_ACT_ERRNO(0), SCMP_SYS(rt_sigaction), SCMP_A1(SCMP_CMP_NE, 0, 0)},
    };
    /* A filter cannot see clone3's flags. ENOSYS sends libc back to clone. The call is looked up by
     * name, because the headers that the wheel is built with are older than the call. */
    bool added = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS),
                                  seccomp_syscall_resolve_name("clone3"), 0) == 0;
    for (size_t i = 0; added && i < COUNT_OF(harmless_calls); i++)
        added = seccomp_rule_add(filter, SCMP_ACT_ALLOW, harmless_calls[i], 0) == 0;
    for (size_t i = 0; added && i < COUNT_OF(rules); i++)
        added = seccomp_rule_add_array(filter, rules[i].action, rules[i].call, 1,
                                       &rules[i].condition) == 0;
    return added;
}

bool sandbox_enter(int socket, uint64_t memory_limit) {
    /* A core file would hold a user's private headers. */
    if (!lower_limit(RLIMIT_CORE, 0) || !lower_limit(RLIMIT_FSIZE, STDERR_LIMIT) ||
        !lower_limit(RLIMIT_STACK, STACK_LIMIT) ||
        !lower_limit(RLIMIT_AS, mapped_bytes() + memory_limit) || prctl(PR_SET_DUMPABLE, 0) < 0 ||
        !fix_signal_handlers())
        return false;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);
    is_entered = filter && add_rules(filter, socket) && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_entered;
}
