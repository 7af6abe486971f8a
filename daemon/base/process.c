#include "daemon/base/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "proto/places.h"

bool user_is_privileged(uid_t user) {
    return user == 0 || user == geteuid();
}

void keep_environment(const char *const *names, char **kept) {
    for (; *names; names++) {
        char *value = getenv(*names);
        if (value)
            *kept++ = value - strlen(*names) - 1; /* getenv points into "NAME=value" */
    }
    *kept = NULL;
}

void close_fds_from(int first) {
    enum { MOST_FDS_TRIED = 65536 };
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    for (int fd = first; fd < MOST_FDS_TRIED; fd++) /* before Linux 5.9 */
        close(fd);
}

char *helper_path(const char *name) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(installed);
    buffer_printf(&installed, "%s/%s", KCACHE_HELPERS_FROM_BINDIR, name);
    if (program_beside(&path, "/proc/self/exe", name) ||
        program_beside(&path, "/proc/self/exe", buffer_text(&installed)))
        return must_copy(must_span(&path));
    return must_format("%s/%s", KCACHE_HELPERS_DIR, name);
}
