#include "daemon/base/descriptors.h"

#include <errno.h>
#include <sys/resource.h>

#define LIMIT_ADVICE "raise the limit with ulimit -n, or with LimitNOFILE in its systemd unit"

/* An idle daemon has some 40 open, and needs more for a moment to start the compiler. */
enum { FEWEST_DESCRIPTORS = 64 };

bool descriptors_raise_limit(struct buffer *problem) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return true;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (files.rlim_max < FEWEST_DESCRIPTORS)
        buffer_printf(
            problem,
            "kcached may have only %u file descriptors open, and needs at least %d; " LIMIT_ADVICE,
            (unsigned)files.rlim_max, FEWEST_DESCRIPTORS);
    return files.rlim_max >= FEWEST_DESCRIPTORS;
}

void advise_on_descriptors(struct buffer *problem, int error) {
    if (error == EMFILE)
        buffer_append_text(problem, "; kcached is out of file descriptors, so " LIMIT_ADVICE);
    else if (error == ENFILE)
        buffer_append_text(problem,
                           "; the machine is out of file descriptors, so raise fs.file-max");
}
