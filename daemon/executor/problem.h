/* Why something that a client asked for was not done. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "proto/launch.h"
#include "proto/ring.h"

struct problem {
    unsigned code; /* an enum failure, or FAILURE_ELSEWHERE */
    char text[SENTENCE_BYTES];
};

/* Fills in the problem. It is false, for a function to return. */
#define REFUSE(problem, failure, ...)                                                              \
    ((problem)->code = (failure), snprintf((problem)->text, SENTENCE_BYTES, __VA_ARGS__), false)

#define COMPLAIN(...) (void)REFUSE(__VA_ARGS__)
