/*
 * A thunk is the few instructions at which the callers of one hooked function arrive. It saves
 * every register that can hold an argument, and calls thunk_dispatch with its own index, which is
 * also that of its hook. Then it either returns the interposer's answer or jumps to the real
 * function. So the drop-in can pass on a call without knowing the function's signature.
 *
 * thunks.S, which holds the thunks, includes this file too.
 */
#pragma once

/* Enough to load NVRTC and nvJitLink some thirty times each. Later loads are not hooked. */
#define MOST_HOOKS 4096
#define THUNK_BYTES 16

#ifndef __ASSEMBLER__
#include "client/dropin/hooks.h"

extern const char thunks[]; /* the code of MOST_HOOKS thunks, of THUNK_BYTES each */
extern struct hook thunk_hooks[MOST_HOOKS];

/* Finds out which registers the processor has. It must be called before any thunk runs. */
void thunks_init(void);

static inline const void *thunk_of(const struct hook *hook) {
    return thunks + (hook - thunk_hooks) * THUNK_BYTES;
}

/* If this returns true the thunk returns `*result`. Otherwise it restores the registers and jumps
 * to `*real`, so the real function sees the caller's own stack and return address. */
bool thunk_dispatch(unsigned index, void *const *args, int *result, void **real);
#endif
