/* Starts the daemon's helper programs. */
#pragma once

#include <uv.h>

#include "util/buffer.h"

/* Runs `options.args[0]` in "/" and in a session of its own, so that Ctrl-C reaches only the
 * daemon, which then ends the helper. The caller must close `process`, even after a failure. */
bool spawn_helper(uv_process_t *process, uv_process_options_t options, struct buffer *problem);
