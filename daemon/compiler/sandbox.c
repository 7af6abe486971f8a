#include "daemon/compiler/sandbox.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proto/io.h"

/* The kernel leaves at least this much room below the main stack. */
enum { STACK_LIMIT = 128 << 20 };
enum { STDERR_LIMIT = 16 << 20 };

/* clang-format off */
static const int harmless_calls[] = {
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise),
    SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(close), SCMP_SYS(poll), SCMP_SYS(ppoll),
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall),
    SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time), SCMP_SYS(getrusage),
    SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep),
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getrandom),
    SCMP_SYS(exit), SCMP_SYS(exit_group),
};
/* clang-format on */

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
        {SCMP_ACT_ALLOW, SCMP_SYS(pread64), SCMP_A0(SCMP_CMP_EQ, STDERR_FILENO, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(sched_getaffinity), SCMP_A0(SCMP_CMP_EQ, 0, 0)},
        {SCMP_ACT_ALLOW, SCMP_SYS(clone), SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)},
        {SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0)},
        /* NVRTC raises its stack limit, and a root daemon's child could. Feign success. */
        {SCMP_ACT_ERRNO(0), SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_NE, 0, 0)},
    };
    /* A filter cannot see clone3's flags. ENOSYS sends libc back to clone. */
    bool added = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0) == 0;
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
        !lower_limit(RLIMIT_AS, mapped_bytes() + memory_limit) || prctl(PR_SET_DUMPABLE, 0) < 0)
        return false;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool entered = filter && add_rules(filter, socket) && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return entered;
}
