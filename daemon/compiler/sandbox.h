#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Confines the calling process for good: `memory_limit` bytes beyond what it has mapped now, a
 * bounded stack, and no system call that opens, names or reaches anything but `socket` and standard
 * error.
 */
bool sandbox_enter(int socket, uint64_t memory_limit);
