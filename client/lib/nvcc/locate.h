/* Finds the programs that a compile by nvcc runs. */
#pragma once

#include "util/buffer.h"

/* Sets `path` to $KCACHE_NVCC if that is set. Otherwise takes the first nvcc of: the daemon's
 * toolkit, $CUDA_HOME, $CUDA_PATH, $PATH and /usr/local/cuda. The toolkit is known by the -I
 * options in the wire list `daemon_options`. False if there is no nvcc that can be run. */
bool nvcc_locate(struct span daemon_options, struct buffer *path);

/* Sets `path` to the kcache-launcher that was installed with $KCACHE_DAEMON, or else with this
 * library or program. Empties `path` if there is none. */
void nvcc_locate_launcher(struct buffer *path);
