/* Starts the daemon's helper programs. */
#pragma once

#include <uv.h>

#include "util/buffer.h"

/*
 * Runs `options.args[0]` in "/" and in a session of its own, since Ctrl-C is for the daemon, which
 * then ends it. After a failure too, `process` is the caller's to close.
 */
bool spawn_helper(uv_process_t *process, uv_process_options_t options, struct buffer *problem);
