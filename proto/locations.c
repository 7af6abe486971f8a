#include "proto/locations.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/io.h"

const char *environment_value(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

/* The hash is FNV-1a: it needs no library, and a collision could affect only this user. */
static uint64_t hash_daemon_environment(void) {
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES",
                                        "CUDA_DEVICE_ORDER",
                                        "CUDA_HOME",
                                        "CUDA_PATH",
                                        "CONDA_PREFIX",
                                        "VIRTUAL_ENV",
                                        "PYTHONPATH",
                                        "XDG_DATA_HOME",
                                        "XDG_CACHE_HOME",
                                        "HOME",
                                        "CUDA_MPS_PIPE_DIRECTORY"};
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = secure_getenv(names[i]);
        /* Releases before 0.4 lack the last name, and must come to the same socket without it. */
        if (!value && i == COUNT_OF(names) - 1)
            break;
        /* An empty CUDA_VISIBLE_DEVICES hides every GPU, so it differs from none. */
        struct span text = value ? span_of(value, strlen(value) + 1) : span_of("", 0);
        for (size_t at = 0; at < text.size; at++)
            hash = (hash ^ (unsigned char)text.data[at]) * 0x100000001b3;
        hash = (hash ^ 0xff) * 0x100000001b3;
    }
    return hash;
}

/* After su, a variable can name another user's directory, or one that is gone. */
static bool is_own_folder(const char *path) {
    struct stat status;
    return path && path[0] == '/' && stat(path, &status) == 0 && status.st_uid == geteuid();
}

int user_socket_path(struct buffer *path, bool create) {
    const char *runtime = environment_value("XDG_RUNTIME_DIR");
    struct stat status;
    if (is_own_folder(runtime))
        buffer_printf(path, "%s/kcache", runtime);
    else
        buffer_printf(path, "/tmp/kcache-%u", geteuid());
    int result = create ? directory_create(buffer_text(path)) : 0;
    if (result == 0 && lstat(buffer_text(path), &status) < 0)
        result = -errno;
    else if (result == 0 &&
             (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022)))
        result = -EPERM;
    buffer_printf(path, "/%016" PRIx64 ".sock", hash_daemon_environment());
    return path->failed ? -ENOMEM : result;
}

const char *user_socket_problem(int result) {
    return result == -EPERM ? "its folder is not this user's alone; remove the folder, or set "
                              "XDG_RUNTIME_DIR"
                            : strerror(-result);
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
