#include "daemon/executor/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { READ_STEP = 64 << 10 };

static off_t collected; /* how much of the file has been read; under the sessions' lock */

/* The text goes to a file and not to a pipe, so that the driver never waits for a reader. */
bool output_start(struct problem *problem) {
    setvbuf(stdout, NULL, _IOLBF, 0); /* keeps its lines in order with those of stderr */
    CLEANUP(fd_close) int fd = memfd_create("kcache-output", 0);
    return (fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0 && dup2(fd, STDOUT_FILENO) >= 0 &&
            dup2(fd, STDERR_FILENO) >= 0) ||
           REFUSE(problem, FAILURE_LIMIT, "the executor cannot keep what kernels print: %s",
                  strerror(errno));
}

void output_collect(struct buffer *text) {
    fflush(stdout);
    for (char *room; (room = buffer_reserve(text, READ_STEP));) {
        ssize_t count = pread(STDOUT_FILENO, room, READ_STEP, collected);
        if (count <= 0)
            break;
        text->size += (size_t)count;
        collected += count;
    }
    if (text->size > 0)
        fallocate(STDOUT_FILENO, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, collected);
}

void output_give(struct session *session, struct span text) {
    struct mailbox *mailbox = session->mailbox;
    uint64_t unread = session->output_written - mailbox->output_taken;
    size_t room = unread < MAILBOX_OUTPUT_BYTES ? MAILBOX_OUTPUT_BYTES - unread : 0;
    size_t size = text.size < room ? text.size : room;
    ring_write(mailbox->output, MAILBOX_OUTPUT_BYTES, session->output_written, text.data, size);
    session->output_written += size;
    mailbox->output_written = session->output_written;
    mailbox->output_dropped += text.size - size;
}

void output_deliver(void) {
    SCOPED_BUFFER(text);
    struct list *sessions = sessions_lock();
    output_collect(&text);
    list_for_each (item, sessions) {
        if (text.size > 0 && SESSION_OF(item)->printing_queues > 0)
            output_give(SESSION_OF(item), buffer_span(&text));
    }
    sessions_unlock();
}
