#include "daemon/launch/gpu.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/base/log.h"
#include "daemon/base/process.h"
#include "proto/io.h"

/* A driver that is not in persistence mode takes seconds for each GPU. */
enum { PROBE_TIMEOUT_MS = 60 * 1000, PROBE_OUTPUT_LIMIT = 1 << 20 };

static int spawn_probe(pid_t *pid, int output) {
    char *program = helper_path("kcached-probe");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    int error = posix_spawn(pid, program, &actions, NULL, (char *[]){program, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    free(program);
    return error;
}

/* Fills `output` with the probe's lines if true, and with the reason if false. */
static bool run_probe(struct buffer *output) {
    int ends[2] = {-1, -1}, status = 0;
    pid_t pid = 0;
    int error = pipe2(ends, O_CLOEXEC) < 0 ? errno : spawn_probe(&pid, ends[1]);
    CLEANUP(fd_close) int reader = ends[0];
    fd_close(&ends[1]);
    if (error != 0) {
        buffer_printf(output, "cannot run kcached-probe: %s", strerror(error));
        return false;
    }
    if (poll(&(struct pollfd){.fd = reader, .events = POLLIN}, 1, PROBE_TIMEOUT_MS) <= 0) {
        kill(pid, SIGKILL); /* not waited for: it may be stuck inside the driver */
        buffer_append_text(output, "the NVIDIA driver does not answer");
        return false;
    }
    fd_read_all(reader, PROBE_OUTPUT_LIMIT, output);
    if (waitpid(pid, &status, 0) == pid && status == 0)
        return true;
    if (output->size == 0)
        buffer_append_text(output, "the NVIDIA driver crashed");
    else
        output->size--; /* its newline */
    return false;
}

static struct gpu parse_line(struct span line, unsigned index) {
    struct gpu gpu = {.index = index};
    gpu.arch = (unsigned)strtoul(span_cut(&line, ' ').data, NULL, 10);
    struct span uuid = span_cut(&line, ' ');
    snprintf(gpu.uuid, sizeof gpu.uuid, "%.*s", SPAN_FORMAT(uuid));
    snprintf(gpu.name, sizeof gpu.name, "%.*s", SPAN_FORMAT(line));
    return gpu;
}

static bool is_wanted(const struct gpu *gpu, const char *wanted) {
    char index[16];
    struct span own = span_text(gpu->uuid), named = span_text(wanted);
    snprintf(index, sizeof index, "%u", gpu->index);
    span_strip(&own, "GPU-");
    if (span_strip(&named, "GPU-") || span_strip(&named, "MIG-"))
        return strncasecmp(own.data, named.data, named.size) == 0;
    return strcmp(wanted, index) == 0 || strcasecmp(wanted, own.data) == 0;
}

bool gpu_find(const char *wanted, struct gpu *gpu, struct buffer *problem) {
    SCOPED_BUFFER(output);
    SCOPED_BUFFER(present);
    *gpu = (struct gpu){0};
    if (wanted && strcmp(wanted, "none") == 0)
        return true;
    if (!run_probe(&output)) {
        if (wanted)
            buffer_printf(problem, "cannot use GPU %s: %s", wanted, buffer_text(&output));
        else
            log_line(LOG_WARNING, "%s; serving without a GPU", buffer_text(&output));
        return !wanted;
    }
    size_t matches = 0;
    unsigned index = 0;
    for (struct span rest = span_text(buffer_text(&output)); rest.size > 0; index++) {
        struct gpu found = parse_line(span_cut(&rest, '\n'), index);
        buffer_printf(&present, "%s%u is %s (%s)", index ? ", " : "", index, found.uuid,
                      found.name);
        if (is_wanted(&found, wanted ? wanted : "0") && matches++ == 0)
            *gpu = found;
    }
    if (!wanted || matches == 1)
        return true;
    buffer_printf(problem, "--device %s names %s: %s", wanted, matches ? "several GPUs" : "no GPU",
                  index ? buffer_text(&present) : "this machine shows none; use --device none");
    return false;
}
