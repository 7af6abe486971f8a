#include "client/lib/nvcc/locate.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "proto/dropin.h"
#include "proto/locations.h"
#include "proto/wire.h"
#include "util/path.h"

static bool try_path(struct buffer *path, struct span start, const char *rest) {
    path->size = 0;
    buffer_printf(path, "%.*s%s", SPAN_FORMAT(start), rest);
    return start.size > 0 && access(buffer_text(path), X_OK) == 0;
}

/* A toolkit has its headers in ROOT/include or ROOT/targets/NAME/include. */
static bool try_daemon_toolkit(struct span options, struct buffer *path) {
    wire_for_each (folder, options) {
        if (!span_strip(&folder, "-I"))
            continue;
        struct span root = path_directory(folder);
        if (span_contains(root, "/targets/"))
            root = path_directory(path_directory(root));
        return try_path(path, root, "/bin/nvcc");
    }
    return false;
}

static bool try_search_path(struct buffer *path) {
    for (struct span folders = span_text(environment_value("PATH")); folders.size > 0;) {
        struct span folder = span_cut(&folders, ':');
        if (span_starts_with(folder, span_text("/")) && try_path(path, folder, "/nvcc"))
            return true;
    }
    return false;
}

bool nvcc_locate(struct span daemon_options, struct buffer *path) {
    const char *chosen = environment_value("KCACHE_NVCC");
    /* nvcc obeys its environment, which a setuid program gets from someone with fewer rights. */
    if (getauxval(AT_SECURE))
        return false;
    if (chosen)
        return try_path(path, span_text(chosen), "");
    return try_daemon_toolkit(daemon_options, path) ||
           try_path(path, span_text(environment_value("CUDA_HOME")), "/bin/nvcc") ||
           try_path(path, span_text(environment_value("CUDA_PATH")), "/bin/nvcc") ||
           try_search_path(path) || try_path(path, span_text("/usr/local/cuda"), "/bin/nvcc");
}

void nvcc_locate_launcher(struct buffer *path) {
    const char *daemon = environment_value("KCACHE_DAEMON"), *own = own_file_path();
    if (daemon && (program_beside(path, daemon, LAUNCHER_PROGRAM) ||
                   program_beside(path, daemon, KCACHE_HELPERS_FROM_BINDIR "/" LAUNCHER_PROGRAM)))
        return;
    if (program_beside(path, own, LAUNCHER_PROGRAM) ||
        program_beside(path, own,
                       KCACHE_BINDIR_FROM_LIBDIR "/" KCACHE_HELPERS_FROM_BINDIR
                                                 "/" LAUNCHER_PROGRAM))
        return;
    helper_locate(path, LAUNCHER_PROGRAM);
    if (access(buffer_text(path), X_OK) != 0)
        path->size = 0;
}
