/*
 * NVRTC's functions, as the drop-in answers them.
 *
 * Every program is a real one, made by the real library; only its compile is skipped. Whatever the
 * drop-in does not know how to answer, it leaves to that library, after making up for the compile.
 * So errors, odd uses and newer functions are exactly NVRTC's.
 */
#pragma once

#include <stdbool.h>

#include "client/dropin/hooks.h"

/* False if the real function should be called. */
bool calls_answer(const struct hook *hook, void *const *args, int *result);
