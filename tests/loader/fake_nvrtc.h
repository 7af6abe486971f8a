/* A stand-in for libnvrtc, whose functions show how they were called. */
#pragma once

#include <stdio.h>

/* The probe interposer adds this to the result of each call that it answers. */
enum { HOOK_MARK = 1000 };

struct large {
    long values[9];
};

struct mixed {
    long integer;
    double real;
};

/* As wide as the widest register that the build may pass it in. */
#if defined(__AVX512F__)
typedef double vector __attribute__((vector_size(64)));
#elif defined(__AVX__)
typedef double vector __attribute__((vector_size(32)));
#else
typedef double vector __attribute__((vector_size(16)));
#endif

#pragma GCC visibility push(default)

int nvrtcVersion(int *major, int *minor);
int nvrtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names);
int nvrtcCompileProgram(void *program, int count, const char *const *options);
int nvrtcDestroyProgram(void **program);

/* The probe interposer answers these two. The first gives the library's release. */
int nvrtcProbe(void *program);
int nvrtcProbeCallBack(void (*function)(void));

/* The probe interposer passes these on. The ones that return nothing print their arguments. */
void nvrtcCallBack(void (*function)(void));
// NOLINTNEXTLINE(bugprone-reserved-identifier): NVRTC chose the name
void __nvrtcCPEx(long a, long b, long c, long d, long e, long f, long g, long h, long i);
void nvrtcMany(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
               long k, long l, long m, long n, long o, long p, long q, long r, long s, long t,
               double fa, double fb, double fc, double fd, double fe, double ff, float fg, float fh,
               double fi, double fj, float fk, double fl);
void nvrtcVectors(vector a, vector b, vector c, vector d, vector e, vector f, vector g, vector h,
                  vector i);
void nvrtcPrint(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct large nvrtcLarge(struct large large, struct mixed mixed);
struct mixed nvrtcMixed(struct mixed mixed);
long double nvrtcLongDouble(long double a, long double b);
int nvrtcSwapErrno(int value);
void nvrtcCaller(void **return_address, void **frame);

#pragma GCC visibility pop

/* Standard output must be the same with any drop-in or none. Standard error says who answered. */
static inline void show(int result) {
    printf("%d\n", result % HOOK_MARK);
    fputs(result >= HOOK_MARK ? "hooked " : "direct ", stderr);
}
