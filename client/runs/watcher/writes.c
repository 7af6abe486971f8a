/* Notices a write that fails, as on a full disk. ptxas then exits with 0 and leaves a short file,
 * which must not be served to others. */
#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "client/runs/watcher/record.h"

static void record_failure(void) {
    record_text(WATCH_UNREPEATABLE, "a write failed; see whether its disk or $TMPDIR is full");
}

static ssize_t checked(ssize_t result) {
    if (result < 0 && (errno == ENOSPC || errno == EDQUOT || errno == EIO || errno == EFBIG))
        record_failure();
    return result;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

/* A signal handler or a starting malloc may call these two, when dlsym must not be called. */
EXPORTED ssize_t write(int fd, const void *bytes, size_t size) {
    return checked(syscall(SYS_write, fd, bytes, size));
}

/* NFS reports a full disk only here. */
EXPORTED int close(int fd) {
    return (int)checked(syscall(SYS_close, fd));
}

EXPORTED ssize_t writev(int fd, const struct iovec *parts, int count) {
    return checked(REAL(writev)(fd, parts, count));
}

/* A stream's own writes pass no wrapper, but it remembers that one has failed. */
EXPORTED int fclose(FILE *stream) {
    if (__fwritable(stream) && ferror(stream))
        record_failure();
    return (int)checked(REAL(fclose)(stream));
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* exit would do this next, for the streams that were never closed, and ignore the result. */
__attribute__((destructor)) static void flush_streams(void) {
    if (watch_log())
        checked(fflush(NULL));
}
