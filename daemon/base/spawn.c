#include "daemon/base/spawn.h"

#include "daemon/base/descriptors.h"

bool spawn_helper(uv_process_t *process, uv_process_options_t options, struct buffer *problem) {
    options.file = options.args[0];
    options.cwd = "/";
    options.flags = UV_PROCESS_DETACHED;
    int result = uv_spawn(uv_default_loop(), process, &options);
    if (result < 0)
        buffer_printf(problem, "cannot run %s: %s", options.file, uv_strerror(result));
    if (result == UV_EMFILE || result == UV_ENFILE)
        advise_on_descriptors(problem, -result);
    else if (result < 0)
        buffer_append_text(problem, "; reinstall kcache");
    return result >= 0;
}
