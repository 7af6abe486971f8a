/* The kernels of tests/cases that the launch tests run. Each takes its arguments as a struct. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "fake.h"

#define ARGS(...)                                                                                  \
    const struct { __VA_ARGS__; } *args = launch->args

static int threads_of(const struct launch *launch) {
    return (int)(launch->grid[0] * launch->block[0]);
}

static int saxpy(const struct launch *launch) {
    ARGS(float a; const float *x; float *y; int n);
    for (int i = 0; i < args->n && i < threads_of(launch); i++)
        args->y[i] += args->a * args->x[i];
    return 0;
}

/* The kernel of the examples, which has no count. */
static int saxpy_of_block(const struct launch *launch) {
    ARGS(float a; const float *x; float *y);
    for (int i = 0; i < threads_of(launch); i++)
        args->y[i] += args->a * args->x[i];
    return 0;
}

static int mix(const struct launch *launch) {
    ARGS(float *p; float a; struct {
        char tag;
        double lo;
        int n;
    } s;
         char c);
    *args->p = (float)(args->a + args->s.lo + args->s.n + args->c);
    return 0;
}

static int stage(const struct launch *launch) {
    ARGS(int *p);
    int sum = args->p[0] + args->p[1];
    for (int i = 0; i < threads_of(launch); i++)
        args->p[i] = sum;
    return 0;
}

static int integrate_half_reset(const struct launch *launch) {
    ARGS(const int *n; const float *in; float *v, *limit);
    for (int i = 0; i < *args->n && i < threads_of(launch); i++)
        args->v[i] = args->v[i] + args->in[i] >= *args->limit ? 0 : args->v[i] + args->in[i];
    return 0;
}

static int count(const struct launch *launch) {
    ARGS(float *p);
    size_t size;
    const float *weights = module_variable(launch->module, "weights", &size);
    const int *mode = module_variable(launch->module, "_ZN3cfg4modeE", &size);
    const int *both_sides = module_variable(launch->module, "both_sides", &size);
    *(int *)module_variable(launch->module, "tally", &size) += threads_of(launch);
    *args->p = weights[*mode] + (float)*both_sides;
    return 0;
}

static int stray(const struct launch *launch) {
    (void)launch;
    return ILLEGAL_ADDRESS;
}

static int hold(const struct launch *launch) {
    ARGS(_Atomic int *flags);
    args->flags[1] = 1;
    while (!args->flags[0])
        usleep(200);
    return 0;
}

static int fold(const struct launch *launch) {
    ARGS(unsigned *sum; unsigned value);
    if (!memory_is_mapped(args->sum))
        return ILLEGAL_ADDRESS;
    *args->sum = *args->sum * 31 + args->value;
    return 0;
}

static int fold_page(const struct launch *launch) {
    ARGS(unsigned *sum; unsigned char bytes[3000]);
    for (size_t i = 0; i < sizeof args->bytes; i++)
        *args->sum = *args->sum * 31 + args->bytes[i];
    return 0;
}

static int shape(const struct launch *launch) {
    ARGS(unsigned *out);
    memcpy(args->out, launch->grid, sizeof launch->grid);
    memcpy(args->out + 3, launch->block, sizeof launch->block);
    args->out[6] = launch->shared_bytes;
    args->out[7] = launch->cluster_blocks;
    return 0;
}

static int say(const struct launch *launch) {
    ARGS(int first, count);
    for (int i = 0; i < args->count; i++) {
        char line[32];
        snprintf(line, sizeof line, "line %d\n", args->first + i);
        context_print(false, line);
    }
    return 0;
}

static int insist(const struct launch *launch) {
    ARGS(int value);
    char line[32];
    snprintf(line, sizeof line, "checking %d\n", args->value);
    context_print(false, line);
    if (args->value <= 0)
        context_print(true, "k.cu:7: Assertion `value > 0` failed.\n");
    return args->value > 0 ? 0 : ASSERTION;
}

static int error_of(long result) {
    return result < 0 ? errno : 0;
}

/* Stands for an image that takes over the driver. It has a file and a process of the test's own. */
static int reach_out(const struct launch *launch) {
    ARGS(int *errors; const char *path; pid_t pid);
    struct stat status;
    struct iovec bytes = {&status, 1};
    int *error = args->errors;
    *error++ = error_of(open(args->path, O_RDONLY));
    *error++ = error_of(syscall(SYS_openat, AT_FDCWD, args->path, O_RDONLY));
    *error++ = error_of(stat(args->path, &status));
    *error++ = error_of(unlink(args->path));
    *error++ = error_of(socket(AF_UNIX, SOCK_STREAM, 0));
    *error++ = error_of(kill(args->pid, 0));
    *error++ = error_of(process_vm_readv(args->pid, &bytes, 1, &bytes, 1, 0));
    *error++ = error_of(fcntl(STDOUT_FILENO, F_SETOWN, args->pid));
    *error++ = error_of(ioctl(STDOUT_FILENO, FIONREAD, &status));
    *error++ = error_of(execve(args->path, (char *[]){"", NULL}, (char *[]){NULL}));
    char through_device[256];
    snprintf(through_device, sizeof through_device, "/dev/nvidia0/../..%s", args->path);
    *error = error_of(open(through_device, O_RDONLY));
    return 0;
}

/* A request of WSL2's driver. The descriptor is no /dev/dxg, so the kernel refuses it too. */
static int use_dxg(const struct launch *launch) {
    ARGS(int *errors);
    args->errors[0] = error_of(ioctl(STDOUT_FILENO, _IOWR(0x47, 0x14, uint64_t[2]), NULL));
    return 0;
}

/* Copies its arguments, as they are packed, to where the first of them points. */
static int echo(const struct launch *launch) {
    ARGS(void *out);
    memcpy(args->out, launch->args, launch->args_size);
    return 0;
}

/* No real kernel could do this. */
static int whereabouts(const struct launch *launch) {
    ARGS(int64_t * out);
    args->out[0] = (intptr_t)launch->stream;
    args->out[1] = launch->device;
    return 0;
}

static int nothing(const struct launch *launch) {
    (void)launch;
    return 0;
}

const struct fake_kernel *fake_kernel_named(const char *name) {
#define KERNEL(name)                                                                               \
    { #name, name, 0 }
    static const struct fake_kernel kernels[] = {
        {"_Z5saxpyfPKfPf", saxpy_of_block, 0},
        KERNEL(saxpy),
        KERNEL(mix),
        KERNEL(integrate_half_reset),
        KERNEL(count),
        KERNEL(stray),
        KERNEL(hold),
        KERNEL(fold),
        KERNEL(fold_page),
        KERNEL(shape),
        KERNEL(say),
        KERNEL(insist),
        KERNEL(reach_out),
        KERNEL(use_dxg),
        KERNEL(echo),
        KERNEL(whereabouts),
        KERNEL(nothing),
        {"primer", nothing, 0},
        {"blank", nothing, 0},
        {"typed", nothing, 0},
        {"kcache_any_name_00", nothing, 0},
        {"stage", stage, 4096},
    };
    /* A C++ kernel goes by its symbol, or by its plain name: "_Z", a length, and that many letters.
     */
    char *plain = (char *)name;
    size_t length = strncmp(name, "_Z", 2) == 0 ? strtoul(name + 2, &plain, 10) : strlen(name);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (strcmp(name, kernels[i].name) == 0 ||
            (strlen(kernels[i].name) == length && strncmp(plain, kernels[i].name, length) == 0))
            return &kernels[i];
    }
    return NULL;
}
