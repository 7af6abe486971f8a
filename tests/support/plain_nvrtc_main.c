/* plain-nvrtc LIBRARY JOB OUT: one compile, in a process apart from the sanitized tests. */
#include <fcntl.h>

#include "tests/support/plain_nvrtc.h"
#include "util/io.h"

int main(int argc, char **argv) {
    SCOPED_BUFFER(encoded);
    SCOPED_BUFFER(body);
    struct job_message job;
    if (argc != 4 || file_read(argv[2], SIZE_MAX / 8, &encoded) < 0 ||
        wire_decode(buffer_span(&encoded), &job_schema, &job) < 0)
        return 2;
    plain_nvrtc_open(argv[1], false);
    bool has_compiled = plain_nvrtc_compile(&job, &body);
    CLEANUP(fd_close) int out = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0644);
    return fd_write_all(out, buffer_span(&body)) < 0 || !has_compiled;
}
