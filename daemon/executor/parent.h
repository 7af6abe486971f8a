/* The executor's reports to the daemon that started it. Safe from any thread. */
#pragma once

#include "proto/executor.h"

void parent_tell(enum executor_message_type type, uint32_t seat);
void parent_tell_error(uint16_t type, unsigned code, const char *text);

/* A descriptor for one of the GPU's device files, or -1. */
int parent_open_device(const char *path);
