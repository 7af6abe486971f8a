#pragma once

#include "client/cli/launch/launch_arguments.h"

/* A line for each argument whose type is not the one in the kernel's signature, where that shows a
 * plain number, or a pointer or reference to one. An extern "C" kernel has no signature. */
void append_type_warnings(struct buffer *out, const kcache_kernel *kernel,
                          const struct launch_arguments *arguments);
