/*
 * The executor's convention for errors: a function that can fail takes a `struct problem *` last,
 * and returns false or NULL after filling it in. The problem is sent to the client that asked.
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#include "proto/launch.h"
#include "proto/ring.h"
#include "util/alloc.h"

struct problem {
    unsigned code; /* an enum failure, or FAILURE_ELSEWHERE */
    char text[SENTENCE_BYTES];
};

/* Fills in the problem and evaluates to false, for `return REFUSE(...)`. */
#define REFUSE(problem, failure, ...)                                                              \
    ((problem)->code = (failure), snprintf((problem)->text, SENTENCE_BYTES, __VA_ARGS__), false)
#define SET_PROBLEM(...) (void)REFUSE(__VA_ARGS__)
