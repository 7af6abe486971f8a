/* What the fast path of a launch asks the CUDA driver. Each function returns false if the driver
 * has no answer; the general path then asks again, and reports the failure. */
#pragma once

#include <stdbool.h>

/* This comes first, and only once libkcache has loaded a module, and so has opened the driver. */
void driver_find_functions(void);

bool driver_current_context(unsigned long long *id);

/* Also false for managed or pinned memory, which belongs to no one device. */
bool driver_device_of(unsigned long long address, long *device);
