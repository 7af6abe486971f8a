/* What kcache launch prints when the kernel has run. */
#pragma once

#include "client/cli/launch/launch_arguments.h"

struct launch_outcome {
    const kcache_module *module;
    const kcache_kernel *kernel;
    struct buffer log;
    struct span printed;
    double gpu_seconds;
};

void launch_print_summary(const struct launch_arguments *arguments,
                          const struct launch_outcome *outcome);
void launch_print_json(const struct launch_arguments *arguments,
                       const struct launch_outcome *outcome);
