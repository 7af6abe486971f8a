#include "proto/locations.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/io.h"

const char *environment_value(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

bool is_own_folder(const char *path) {
    struct stat status;
    return path && path[0] == '/' && stat(path, &status) == 0 && status.st_uid == geteuid();
}

bool service_socket_pattern(size_t folder, struct buffer *pattern) {
    const char *base = environment_value(folder == 0 ? "KCACHE_SYSTEM_DIR" : "XDG_RUNTIME_DIR");
    if (folder == 0) {
        buffer_printf(pattern, "%s/*.sock", base ? base : "/run/kcache");
        return true;
    }
    if (!is_own_folder(base))
        return false;
    buffer_printf(pattern, "%s/kcache/gpus/*.sock", base);
    return true;
}

bool socket_is_restarting(const char *path) {
    SCOPED_BUFFER(lock);
    struct stat status;
    buffer_printf(&lock, "%s.lock", path);
    if (stat(buffer_text(&lock), &status) < 0)
        return false;
    int64_t age_ms = (int64_t)clock_us(CLOCK_REALTIME) / 1000 - status.st_mtim.tv_sec * 1000 -
                     status.st_mtim.tv_nsec / 1000000;
    return llabs(age_ms) < RESTART_PATIENCE_MS;
}

bool socket_address(const char *path, struct sockaddr_un *address) {
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof address->sun_path)
        return false;
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length + 1);
    return true;
}

bool program_beside(struct buffer *path, const char *anchor, const char *relative) {
    char real[PATH_MAX];
    if (!realpath(anchor, real))
        return false;
    path->size = 0;
    buffer_printf(path, "%.*s/%s", (int)(strrchr(real, '/') - real), real, relative);
    return access(buffer_text(path), X_OK) == 0;
}

void keep_environment(const char *const *names, char **kept) {
    for (; *names; names++) {
        char *value = getenv(*names);
        if (value)
            *kept++ = value - strlen(*names) - 1; /* getenv points into "NAME=value" */
    }
    *kept = NULL;
}

void helper_locate(struct buffer *path, const char *name) {
    SCOPED_BUFFER(installed);
    buffer_printf(&installed, "%s/%s", KCACHE_HELPERS_FROM_BINDIR, name);
    if (program_beside(path, "/proc/self/exe", name) ||
        program_beside(path, "/proc/self/exe", buffer_text(&installed)))
        return;
    path->size = 0;
    buffer_printf(path, "%s/%s", KCACHE_HELPERS_DIR, name);
}

/* dladdr will not do, because its name for an executable is that program's argv[0]. */
const char *own_file_path(void) {
    static const char anchor = 0;
    const struct link_map *object = NULL;
    Dl_info unused;
    bool is_library =
        dladdr1(&anchor, &unused, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0] == '/';
    return is_library ? object->l_name : "/proc/self/exe";
}

void daemon_locate(struct buffer *path) {
    const char *chosen = environment_value("KCACHE_DAEMON"), *own = own_file_path();
    if (!chosen && (program_beside(path, own, "kcached") ||
                    program_beside(path, own, KCACHE_BINDIR_FROM_LIBDIR "/kcached") ||
                    program_beside(path, own, KCACHE_BINDIR_FROM_HELPERS "/kcached") ||
                    program_beside(path, "/proc/self/exe", "kcached")))
        return;
    if (!chosen)
        chosen = access(KCACHE_BINDIR "/kcached", X_OK) == 0 ? KCACHE_BINDIR "/kcached" : "kcached";
    path->size = 0;
    buffer_append_text(path, chosen);
}
