/* The code that callers of a hooked function enter. thunks.S includes this file too. */
#pragma once

/* Enough to load NVRTC and nvJitLink some thirty times each. Later loads are left as they are. */
#define MOST_HOOKS 4096
#define THUNK_BYTES 16

#ifndef __ASSEMBLER__
#include <stdbool.h>

/* MOST_HOOKS entries of THUNK_BYTES. Each saves every register that can hold an argument, and calls
 * thunk_dispatch with its own index. */
extern const char thunks[];

/* Whether the thunks may use XSAVE on x86-64, or SVE on aarch64. Set it before any thunk runs. */
extern bool thunks_save_wide_vectors;

/* If this returns true the thunk returns `*result`. Otherwise it restores the registers and jumps
 * to `*real`, so the real function sees the caller's own stack and return address. */
bool thunk_dispatch(unsigned index, void *const *args, int *result, void **real);
#endif
