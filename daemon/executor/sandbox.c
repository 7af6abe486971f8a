#include "daemon/executor/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/executor/parent.h"

#define INTERPOSED __attribute__((visibility("default")))

/* The second byte of an ioctl number is its family. Only NVIDIA's two families and that of WSL2's
 * /dev/dxg are allowed, which excludes the ioctls of terminals and sockets. */
enum { IOCTL_FAMILY = 0xff00 };
static const scmp_datum_t gpu_ioctl_families[] = {'F' << 8, 0, 'G' << 8};

static atomic_bool is_sandboxed;

static int open_file(const char *path, int flags, va_list arguments) {
    if (!is_sandboxed)
        return (int)syscall(SYS_openat, AT_FDCWD, path, flags,
                            flags & O_CREAT ? va_arg(arguments, int) : 0);
    int fd = is_gpu_device(span_text(path)) ? parent_open_device(path) : -1;
    if (fd < 0)
        errno = EACCES;
    return fd;
}

/* These replace libc's, as the driver reopens a device file whenever it exports or maps memory. */
#define DEFINE_OPEN(name)                                                                          \
    INTERPOSED int name(const char *path, int flags, ...) {                                        \
        va_list arguments;                                                                         \
        va_start(arguments, flags);                                                                \
        int fd = open_file(path, flags, arguments);                                                \
        va_end(arguments);                                                                         \
        return fd;                                                                                 \
    }
DEFINE_OPEN(open)   // NOLINT(readability-inconsistent-declaration-parameter-name)
DEFINE_OPEN(open64) // NOLINT(readability-inconsistent-declaration-parameter-name)

/* clang-format off */
static const int harmless_calls[] = {
    SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
    SCMP_SYS(madvise), SCMP_SYS(mbind), SCMP_SYS(get_mempolicy), SCMP_SYS(set_mempolicy),
    SCMP_SYS(memfd_create), SCMP_SYS(ftruncate), SCMP_SYS(fallocate), SCMP_SYS(lseek),
    SCMP_SYS(read), SCMP_SYS(pread64), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(fstat),
    SCMP_SYS(sendmsg), SCMP_SYS(recvmsg), SCMP_SYS(shutdown), SCMP_SYS(close), SCMP_SYS(dup),
    SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(eventfd2), SCMP_SYS(pipe2),
    SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq), SCMP_SYS(sched_yield),
    SCMP_SYS(sched_getaffinity), SCMP_SYS(sched_get_priority_max), SCMP_SYS(sched_get_priority_min),
    SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn),
    SCMP_SYS(sigaltstack), SCMP_SYS(restart_syscall), SCMP_SYS(pause), SCMP_SYS(alarm),
    SCMP_SYS(setitimer), SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(time),
    SCMP_SYS(getrusage), SCMP_SYS(nanosleep), SCMP_SYS(clock_nanosleep),
    SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getuid), SCMP_SYS(geteuid), SCMP_SYS(getcpu),
    SCMP_SYS(getrandom), SCMP_SYS(sysinfo), SCMP_SYS(uname),
    SCMP_SYS(exit), SCMP_SYS(exit_group),
};
/* clang-format on */

/* F_SETOWN is left out, because it could signal another process. */
static const int harmless_fcntls[] = {F_GETFD,         F_SETFD,     F_GETFL,    F_DUPFD,
                                      F_DUPFD_CLOEXEC, F_GET_SEALS, F_ADD_SEALS};

static bool allow_if(scmp_filter_ctx filter, int call, struct scmp_arg_cmp condition) {
    return seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call, 1, &condition) == 0;
}

static bool add_rules(scmp_filter_ctx filter) {
    /* A filter cannot see clone3's flags. ENOSYS sends libc back to clone. The call is looked up by
     * name, because the headers that the wheel is built with are older than the call. */
    bool added =
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), seccomp_syscall_resolve_name("clone3"),
                         0) == 0 &&
        allow_if(filter, SCMP_SYS(clone),
                 SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)) &&
        allow_if(filter, SCMP_SYS(tgkill), SCMP_A0(SCMP_CMP_EQ, (scmp_datum_t)getpid(), 0)) &&
        allow_if(filter, SCMP_SYS(prlimit64), SCMP_A2(SCMP_CMP_EQ, 0, 0));
    for (size_t i = 0; added && i < COUNT_OF(gpu_ioctl_families); i++)
        added = allow_if(filter, SCMP_SYS(ioctl),
                         SCMP_A1(SCMP_CMP_MASKED_EQ, IOCTL_FAMILY, gpu_ioctl_families[i]));
    for (size_t i = 0; added && i < COUNT_OF(harmless_calls); i++)
        added = seccomp_rule_add(filter, SCMP_ACT_ALLOW, harmless_calls[i], 0) == 0;
    for (size_t i = 0; added && i < COUNT_OF(harmless_fcntls); i++)
        added = allow_if(filter, SCMP_SYS(fcntl),
                         SCMP_A1(SCMP_CMP_EQ, (scmp_datum_t)harmless_fcntls[i], 0));
    return added;
}

bool executor_sandbox_enter(void) {
    /* A core file would hold a user's data. */
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return false;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    /* TSYNC applies the filter to the driver's threads too, which are running already. */
    is_sandboxed = filter && seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0 &&
                   add_rules(filter) && seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_sandboxed;
}
