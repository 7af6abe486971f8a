/* Runs nvcc, which these tests use as the reference for what an option means. */
#pragma once

#include "tests/support/daemon.h"

/* Skips the test where there is no nvcc. */
void need_nvcc(void);

/* Runs nvcc with the words of both lists. */
struct process *nvcc(const char *const *first, const char *const *second);
