/* The doctor's checks of the driver, the sockets and this shell's settings. */
#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/shared/audit_library.h"
#include "client/cli/shared/daemons.h"
#include "client/cli/shared/format.h"
#include "client/cli/status/doctor.h"
#include "proto/cuda/gpu_probe.h"
#include "proto/locations.h"
#include "proto/wire.h"
#include "util/io.h"
#include "util/path.h"

void check_driver(struct examination *examination) {
    SCOPED_BUFFER(version);
    SCOPED_BUFFER(gpus);
    if (probe_run(PROBE_VERSION_FLAG, &version))
        examination->driver_cuda = (int)strtol(buffer_text(&version), NULL, 10);
    if (!probe_run(NULL, &gpus)) {
        find(examination, "driver", FAULTY, "%s; %s", buffer_text(&gpus),
             strstr(buffer_text(&gpus), "kcached-probe")
                 ? "reinstall kcache"
                 : "see what nvidia-smi says: after an upgrade of the driver reboot, and if it is "
                   "older than 525, upgrade it");
        return;
    }
    for (struct span rest = buffer_span(&gpus); span_skip_past(&rest, "\n");)
        examination->gpu_count++;
    int major = examination->driver_cuda / 1000, minor = examination->driver_cuda % 1000 / 10;
    if (examination->gpu_count > 0)
        find(examination, "driver", HEALTHY, "for CUDA %d.%d, with %s", major, minor,
             count_phrase(examination->gpu_count, "GPU", "GPUs").text);
    else if (major > 0)
        find(examination, "driver", DOUBTFUL,
             "the driver shows no GPU; check CUDA_VISIBLE_DEVICES, and this user's rights to "
             "/dev/nvidia*");
    else if (access("/dev/nvidiactl", F_OK) == 0)
        find(examination, "driver", FAULTY,
             "there is a GPU, but libcuda.so.1 cannot be loaded; install the driver's libraries, "
             "or add their folder to LD_LIBRARY_PATH");
    else
        find(examination, "driver", DOUBTFUL,
             "there is no NVIDIA driver, so kcache can compile but not launch; give each compile "
             "an --arch, or install the driver");
}

static bool is_listed_in(const struct group *group, const char *user) {
    for (char **member = group->gr_mem; *member; member++) {
        if (strcmp(*member, user) == 0)
            return true;
    }
    return false;
}

static void explain_denial(struct examination *examination, const char *path) {
    struct stat status;
    struct phrase user = user_phrase(geteuid());
    if (stat(path, &status) < 0) {
        find(examination, "socket", FAULTY,
             "%s is in a folder that %s may not enter; as root, chmod a+x each folder on the way",
             path, user.text);
        return;
    }
    const struct group *group = getgrgid(status.st_gid);
    if (!(status.st_mode & S_IWGRP) || status.st_gid == 0 || !group)
        find(examination, "socket", FAULTY,
             "%s has mode %04o and group %u, which shut %s out; give it a group of that user's, "
             "with SocketGroup= or kcached's --socket-group",
             path, status.st_mode & 0777, status.st_gid, user.text);
    else if (is_listed_in(group, user.text))
        find(examination, "socket", FAULTY,
             "%s is for the group %s, which %s has joined since logging in; log in again", path,
             group->gr_name, user.text);
    else
        find(examination, "socket", FAULTY,
             "%s is for the group %s; run: sudo usermod -aG %s %s, and log in again", path,
             group->gr_name, group->gr_name, user.text);
}

/* A client reads any file that its daemon asks for. */
static bool can_be_replaced_by_anyone(const char *path) {
    SCOPED_BUFFER(copy);
    struct stat status;
    buffer_append_text(&copy, path);
    return stat(dirname((char *)buffer_text(&copy)), &status) == 0 && (status.st_mode & S_IWOTH) &&
           !(status.st_mode & S_ISVTX);
}

static void check_socket(struct examination *examination, const char *path) {
    struct sockaddr_un address;
    CLEANUP(fd_close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error = !socket_address(path, &address)                                ? ENAMETOOLONG
                : connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? errno
                                                                               : 0;
    if (error == EACCES)
        explain_denial(examination, path);
    else if (error == ENAMETOOLONG)
        find(examination, "socket", FAULTY,
             "%s is longer than the 107 bytes of a socket's path; choose a shorter one", path);
    else if (error != 0)
        find(examination, "socket", FAULTY, "no daemon answers at %s (%s); start kcached there%s",
             path, strerror(error),
             environment_value("KCACHE_SOCKET")
                 ? ", or unset KCACHE_SOCKET"
                 : " with systemctl restart kcached.target, or remove the socket");
    else if (can_be_replaced_by_anyone(path))
        find(examination, "socket", FAULTY,
             "any user can put a daemon of their own at %s; chmod o-w its folder", path);
    else
        find(examination, "socket", HEALTHY, "%s", path);
}

/* Its sockets go when it has failed too often, and their folder stays. */
static bool has_service_without_socket(void) {
    SCOPED_BUFFER(pattern);
    if (!service_socket_pattern(0, &pattern))
        return false;
    pattern.size = path_directory(buffer_span(&pattern)).size;
    return access(buffer_text(&pattern), F_OK) == 0;
}

static void check_own_socket(struct examination *examination) {
    SCOPED_BUFFER(path);
    int result = user_socket_path(&path, true);
    if (result < 0)
        find(examination, "socket", FAULTY, "cannot use %s: %s%s", buffer_text(&path),
             user_socket_problem(result),
             result == -EPERM ? "" : "; set XDG_RUNTIME_DIR to a folder of this user's");
    else if (has_service_without_socket())
        find(examination, "socket", DOUBTFUL,
             "the system's service has failed or was stopped, so this user has a daemon of their "
             "own; see "
             "journalctl -u 'kcached*', then run systemctl reset-failed 'kcached*' and restart "
             "kcached.target");
    else
        find(examination, "socket", HEALTHY,
             "there is no service, so this user has a daemon of their own at %s",
             buffer_text(&path));
}

static void check_settings(struct examination *examination) {
    if (has_inherited_audit_library())
        find(examination, "settings", DOUBTFUL,
             "LD_AUDIT names " AUDIT_LIBRARY ", which only release 0.3 needed and which can keep a "
             "program from starting; remove it from LD_AUDIT in your profile, unit or container");
}

void check_sockets(struct examination *examination) {
    SCOPED_BUFFER(paths);
    check_settings(examination);
    if (environment_value("KCACHE_SOCKET"))
        wire_list_add(&paths, span_text(environment_value("KCACHE_SOCKET")));
    else
        list_service_sockets(&paths);
    wire_for_each (path, buffer_span(&paths))
        check_socket(examination, path.data);
    if (paths.size == 0)
        check_own_socket(examination);
}
