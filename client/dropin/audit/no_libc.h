/* The audit library's substitutes for libc, of which the loader would load it a second copy. */
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/dropin/loader/objects.h"

/* Returns what follows `prefix` in `text`, or NULL if `text` starts otherwise. */
static inline const char *skip_prefix(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

/* Returns -errno on failure. The fifth and sixth arguments are those of an anonymous mmap. */
static inline long system_call(long number, long first, long second, long third, long fourth) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth, x4 __asm__("x4") = -1, x5 __asm__("x5") = 0;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
                     : "memory");
    return x0;
#endif
}

/* Zeroed memory that is never freed, or NULL. */
static inline void *allocate(size_t size) {
    long address = system_call(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    return address < 0 ? NULL : pointer_to((ElfW(Addr))address);
}
