#include "daemon/base/process.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "proto/locations.h"
#include "util/alloc.h"

/* Headers before Linux 5.9 lack it. Calls this new have one number on all machines. */
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

bool user_is_privileged(uid_t user) {
    return user == 0 || user == geteuid();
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
    helper_locate(&path, name);
    return must_copy(must_span(&path));
}
