#include "tests/support/manage.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

const char *names_in(const cJSON *report) {
    const char *names = "";
    const cJSON *list = cJSON_GetObjectItem(report, "list"), *entry;
    require(list);
    cJSON_ArrayForEach (entry, list)
        names = text("%s%s ", names, json_string(entry, "name"));
    return names;
}

kcache_request numbered(int number) {
    kcache_request request =
        request_for(text("__global__ void k(int *p) { *p = %d; }", number), NULL);
    request.name = text("%d.cu", number);
    return request;
}

struct on_terminal {
    int terminal;
    const char *const *argv;
};

static int execute_on_terminal(const void *argument) {
    const struct on_terminal *job = argument;
    if (dup2(job->terminal, STDOUT_FILENO) >= 0 && dup2(job->terminal, STDERR_FILENO) >= 0)
        execvp(job->argv[0], (char *const *)job->argv);
    return 127;
}

const char *run_on_terminal(const char *const *argv) {
    SCOPED_BUFFER(written);
    CLEANUP(fd_close) int master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    require(master >= 0 && unlockpt(master) == 0);
    struct on_terminal job = {open(ptsname(master), O_RDWR | O_NOCTTY | O_CLOEXEC), argv};
    struct process *process = process_fork(execute_on_terminal, &job);
    fd_close(&job.terminal);
    fd_read_all(master, SIZE_MAX / 8, &written); /* which ends in EIO */
    process_wait(process);
    return text("%s", buffer_text(&written));
}

void become(uid_t user) {
    if (getuid() != 0)
        skip();
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(seteuid(user), 0);
}
