#include "tests/loader/fake_nvrtc.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#ifndef RELEASE
#define RELEASE 13
#endif

/* This version is so old that the drop-in counts a compile, but asks no daemon. */
int nvrtcVersion(int *major, int *minor) {
    *major = 11;
    *minor = 0;
    return 0;
}

int nvrtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
    (void)source, (void)name, (void)header_count, (void)headers, (void)header_names;
    *program = malloc(1);
    return 0;
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
    return program && count == 1 && options[0] ? 0 : 3;
}

int nvrtcDestroyProgram(void **program) {
    free(*program);
    return 0;
}

int nvrtcProbe(void *program) {
    (void)program;
    return RELEASE;
}

int nvrtcProbeCallBack(void (*function)(void)) {
    function();
    return RELEASE;
}

void nvrtcCallBack(void (*function)(void)) {
    function();
    puts("returned");
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): NVRTC chose the name
void __nvrtcCPEx(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f, g, h, i);
}

void nvrtcMany(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
               long k, long l, long m, long n, long o, long p, long q, long r, long s, long t,
               double fa, double fb, double fc, double fd, double fe, double ff, float fg, float fh,
               double fi, double fj, float fk, double fl) {
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld ", a, b, c, d, e, f, g, h, i, j);
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld\n", k, l, m, n, o, p, q, r, s, t);
    printf("%g %g %g %g %g %g %g %g %g %g %g %g\n", fa, fb, fc, fd, fe, ff, fg, fh, fi, fj, fk, fl);
}

void nvrtcVectors(vector a, vector b, vector c, vector d, vector e, vector f, vector g, vector h,
                  vector i) {
    const vector all[] = {a, b, c, d, e, f, g, h, i};
    for (size_t which = 0; which < sizeof all / sizeof *all; which++) {
        for (size_t lane = 0; lane < sizeof a / sizeof(double); lane++)
            printf("%g ", all[which][lane]);
    }
    puts("");
}

void nvrtcPrint(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
}

struct large nvrtcLarge(struct large large, struct mixed mixed) {
    large.values[0] += mixed.integer;
    large.values[8] += (long)mixed.real;
    return large;
}

struct mixed nvrtcMixed(struct mixed mixed) {
    return (struct mixed){mixed.integer + 1, mixed.real * 2};
}

long double nvrtcLongDouble(long double a, long double b) {
    return a / b;
}

int nvrtcSwapErrno(int value) {
    int found = errno;
    errno = value;
    return found;
}

void nvrtcCaller(void **return_address, void **frame) {
    *return_address = __builtin_return_address(0);
    *frame = __builtin_frame_address(0);
}
