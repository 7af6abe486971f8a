# Tests that a call which is passed on arrives as the caller made it.
# shellcheck shell=bash disable=SC2154,SC2034

is_for() { [[ $("$cc" -dumpmachine) == "$1"* ]] || skip; }

# check_signatures [FLAG...]
check_signatures() {
    fake_nvrtc libnvrtc-wide.so libnvrtc-wide.so "$@"
    compile "$here/signatures_user.c" -o signatures -lnvrtc-wide "$@"
    check .......... ./signatures
    has_line "$(<output)" '1 2 3 4 5 6 7 8 9'
}

every_signature_is_passed_on() {
    check_signatures
    variables=(LD_BIND_NOW=1)
    check .......... ./signatures
}

the_widest_vectors_are_passed_on() {
    if [[ $("$cc" -dumpmachine) == x86_64* ]]; then
        grep -qw avx /proc/cpuinfo || skip
        check_signatures -mavx
        ! grep -qw avx512f /proc/cpuinfo || check_signatures -mavx512f
        return
    fi
    ((${#emulator[@]})) || grep -qw sve /proc/cpuinfo || skip
    library libnvrtc-sve.so -march=armv8.2-a+sve <<'C'
#include <arm_sve.h>
long nvrtcScalable(svbool_t p0, svbool_t p1, svbool_t p2, svbool_t p3, svint64_t z0, svint64_t z1,
                   svint64_t z2, svint64_t z3, svint64_t z4, svint64_t z5, svint64_t z6, svint64_t z7) {
    return svaddv(p0, z0) + svaddv(p1, z1) + svaddv(p2, z2) + svaddv(p3, z3) + svaddv(p0, z4) +
           svaddv(p0, z5) + svaddv(p0, z6) + svaddv(p0, z7);
}
C
    program scalable -march=armv8.2-a+sve -lnvrtc-sve <<'C'
#include <arm_sve.h>
long nvrtcScalable(svbool_t, svbool_t, svbool_t, svbool_t, svint64_t, svint64_t, svint64_t, svint64_t,
                   svint64_t, svint64_t, svint64_t, svint64_t);
#define Z(n) svindex_s64(n, n)
int main(void) {
    svbool_t all = svptrue_b64(), some = svwhilelt_b64(0, 3);
    /* The callee must preserve these three, so the compiler leaves them in place. */
    register svint64_t z8 __asm__("z8") = Z(9), z23 __asm__("z23") = Z(10);
    register svbool_t p15 __asm__("p15") = all;
    __asm__ volatile("" : "+w"(z8), "+w"(z23), "+Upa"(p15));
    long sum = nvrtcScalable(all, some, all, some, Z(1), Z(2), Z(3), Z(4), Z(5), Z(6), Z(7), Z(8));
    __asm__ volatile("" : "+w"(z8), "+w"(z23), "+Upa"(p15));
    printf("%ld %ld %ld\n", sum, svaddv(p15, z8), svaddv(p15, z23));
}
C
    check . ./scalable
}

a_processor_without_xsave_or_sve_works() {
    if [[ $processor == aarch64 ]]; then
        emulator+=(-cpu cortex-a53)
    else
        is_for x86_64
        needs qemu-x86_64
        emulator=(qemu-x86_64 -cpu Nehalem)
    fi
    check_signatures
}

the_thunks_keep_control_flow_protected() {
    [[ $(readelf -n "$probe") =~ 'x86 feature: IBT, SHSTK'|'AArch64 feature: BTI, PAC' ]]
    # An emulator that knows BTI enforces these landing pads in every other test.
    local thunks
    thunks=$("$("$cc" -print-prog-name=objdump)" --disassemble=thunks "$probe")
    same "$(grep -cE 'endbr64|bti\s+c' <<<"$thunks")" 4096
}

unwinding_passes_through_a_hook() {
    "$cxx" -I"$source" -x c++ - -o unwinder -L. -lnvrtc -Wl,-rpath,"$scratch" -pthread <<'C'
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <unistd.h>
#include <stdio.h>
extern "C" {
#include "tests/loader/fake_nvrtc.h"
}
static bool is_answered;
static jmp_buf back;
static void *outermost;
struct guard { ~guard() { puts("cleaned up"); } };
static void through(void (*function)()) {
    guard guard;
    outermost = __builtin_return_address(0);
    is_answered ? show(nvrtcProbeCallBack(function)) : nvrtcCallBack(function);
}
static void trace() {
    void *frames[32];
    for (int i = 0, count = backtrace(frames, 32); i < count; i++)
        if (frames[i] == outermost)
            printf("traced %d\n", is_answered ? 0 : i);
}
static void *cancelled(void *) {
    through([] { pthread_cancel(pthread_self()); pause(); });
    return nullptr;
}
int main() {
    for (int round = 0; round < 2; round++, is_answered = true) {
        try { through([] { throw 7; }); } catch (int number) { printf("caught %d\n", number); }
        if (!setjmp(back))
            through([] { longjmp(back, 1); });
        through(trace);
        pthread_t thread;
        void *result;
        pthread_create(&thread, nullptr, cancelled, nullptr);
        pthread_join(thread, &result);
        printf("cancelled %d\n", result == PTHREAD_CANCELED);
    }
}
C
    check ....hooked ./unwinder
    same "$(grep -cE '^(caught 7|traced .*|cancelled 1|cleaned up)$' output)" 12
}

the_real_drop_in_sees_a_compile() {
    program compiler -lnvrtc <<'C'
int main(void) {
    void *program;
    return nvrtcCreateProgram(&program, "", "k.cu", 0, NULL, NULL) ||
           nvrtcCompileProgram(program, 1, (const char *[]){"-G"}) || nvrtcDestroyProgram(&program);
}
C
    : >tally
    variables=(KCACHE_TALLY="$scratch/tally")
    launch "$dropin" ./compiler
    [[ -s tally ]]
}

tests+=(every_signature_is_passed_on the_widest_vectors_are_passed_on a_processor_without_xsave_or_sve_works
    the_thunks_keep_control_flow_protected unwinding_passes_through_a_hook the_real_drop_in_sees_a_compile)
