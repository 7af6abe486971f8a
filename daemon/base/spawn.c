#include "daemon/base/spawn.h"

bool spawn_helper(uv_process_t *process, uv_process_options_t options, struct buffer *problem) {
    options.file = options.args[0];
    options.cwd = "/";
    options.flags = UV_PROCESS_DETACHED;
    int result = uv_spawn(uv_default_loop(), process, &options);
    if (result < 0)
        buffer_printf(problem, "cannot run %s: %s; reinstall kcache", options.file,
                      uv_strerror(result));
    return result >= 0;
}
