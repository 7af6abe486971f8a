/* What the audit library has in place of libc. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* What follows `prefix` in `text`, or NULL. */
static inline const char *after(const char *text, const char *prefix) {
    while (*prefix && *text == *prefix)
        text++, prefix++;
    return *prefix ? NULL : text;
}

static inline void *pointer_to(ElfW(Addr) address) {
    return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* Returns -errno on failure. */
static inline long system_call(long number, const void *first, const void *second, long third) {
#if defined(__x86_64__)
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
#else
    (void)number, (void)first, (void)second, (void)third;
    return -1;
#endif
}
