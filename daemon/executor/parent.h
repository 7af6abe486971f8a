/* The executor's link to the daemon that started it. Any thread may call these functions. */
#pragma once

#include "proto/executor.h"

/* The daemon's settings for this executor. The spans are valid only during start-up. */
extern struct setup_message setup;

void parent_report(enum executor_message_type type, uint32_t client);
void parent_report_error(uint16_t type, unsigned code, const char *text);

/* Has the daemon open one of the GPU's device files. Returns the descriptor, or -1. */
int parent_open_device(const char *path);
