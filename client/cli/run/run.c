/* kcache run: becomes the command, or with --summary stays beside it and passes signals on. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/run/dropin_settings.h"
#include "client/cli/run/supervise.h"
#include "client/lib/client.h"
#include "proto/dropin.h"
#include "proto/locations.h"
#include "util/io.h"

#define EXACT_PATHS_FLAG "--exact-paths"

static const char usage[] =
    "Usage: kcache run [OPTION]... -- COMMAND...\n"
    "Runs COMMAND, with its and its children's NVRTC and nvJitLink calls going through the cache.\n"
    "\n"
    "  --summary             end with a line of compiles, hits and time saved, on standard error\n"
    "  " OWN_CACHES_FLAG "  turn off CuPy's and PyTorch's own caches, which miss edits to headers\n"
    "  " EXACT_PATHS_FLAG "         compile under the real names of temporary and package folders\n"
    "\n"
    "The exit status is COMMAND's. Example:\n"
    "  kcache run --summary -- torchrun --nproc-per-node 8 train.py\n";

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, CONNECT_TIMEOUT_MS = 2000 };

static int become(char **command) {
    execvp(command[0], command);
    int error = errno;
    report_failure(KCACHE_ERROR_FILE, false, "cannot run %s: %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

/* A per-user daemon starts while the command does. With none, one warning serves all its processes.
 */
static void call_daemon(void) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    options.timeout_ms = CONNECT_TIMEOUT_MS;
    if (error_raise(client_connect(&options, PATIENCE_NONE, &client)) &&
        !environment_value(QUIET_VARIABLE)) {
        print_text(stderr, "kcache: warning: compiling without the cache: %s\n",
                   kcache_last_error()->message);
        setenv(QUIET_VARIABLE, "1", 1);
    }
    kcache_disconnect(client);
}

static struct compile_counts print_summary(int fd) {
    struct compile_counts sum = {0};
    for (struct compile_counts one; read(fd, &one, sizeof one) == sizeof one;)
        sum = (struct compile_counts){sum.compiles + one.compiles, sum.hits + one.hits,
                                      sum.saved_us + one.saved_us, sum.bypassed + one.bypassed,
                                      sum.bypassed_us + one.bypassed_us};
    SCOPED_BUFFER(line);
    buffer_printf(&line, "kcache: %" PRIu64 " compile%s, %" PRIu64 " hit%s, %.2f s saved",
                  sum.compiles, sum.compiles == 1 ? "" : "s", sum.hits, sum.hits == 1 ? "" : "s",
                  (double)sum.saved_us / 1e6);
    if (sum.bypassed > 0)
        buffer_printf(&line, "; %" PRIu64 " left to NVRTC itself (%.2f s)", sum.bypassed,
                      (double)sum.bypassed_us / 1e6);
    fprintf(stderr, "%s\n", buffer_text(&line));
    return sum;
}

static int run_with_summary(char **command) {
    SCOPED_BUFFER(path);
    const char *folder = environment_value("TMPDIR");
    buffer_printf(&path, "%s/kcache-tally-XXXXXX", folder && folder[0] == '/' ? folder : "/tmp");
    CLEANUP(fd_close) int tally = mkostemp((char *)buffer_text(&path), O_CLOEXEC);
    if (tally < 0) {
        print_text(stderr, "kcache: warning: there will be no summary: cannot make %s: %s\n",
                   path.data, strerror(errno));
        return become(command);
    }
    const char *outer_path =
        environment_value(TALLY_VARIABLE); /* of a kcache run around this one */
    CLEANUP(fd_close)
    int outer = outer_path ? open(outer_path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    setenv(TALLY_VARIABLE, path.data, 1);
    int status = supervise(become, command);
    unlink(path.data);
    if (status < 0)
        return report_failure(KCACHE_ERROR_MEMORY, false, "cannot start a process");
    struct compile_counts sum = print_summary(tally);
    if (outer >= 0)
        fd_write_all(outer, span_of(&sum, sizeof sum));
    return end_like(status);
}

int command_run(int argc, char **argv) {
    CLEANUP(dropin_settings_free) struct dropin_settings settings = {0};
    bool wants_summary = false, turns_off_own_caches = false;
    int first = 1;
    while (first < argc && argv[first][0] == '-') {
        struct span word = span_text(argv[first++]);
        if (span_is(word, "--"))
            break;
        if (span_is(word, "--help") || span_is(word, "-h"))
            return print_usage(usage);
        if (span_is(word, "--summary"))
            wants_summary = true;
        else if (span_is(word, OWN_CACHES_FLAG))
            turns_off_own_caches = true;
        else if (span_is(word, EXACT_PATHS_FLAG))
            setenv(EXACT_PATHS_VARIABLE, "1", 1);
        else
            return report_usage("run", "%s is not an option; the command's own go after --",
                                word.data);
    }
    if (first == argc)
        return report_usage("run", "give the COMMAND to run");
    int status = dropin_settings_find(&settings, turns_off_own_caches);
    if (status != KEEP_GOING)
        return status;
    call_daemon();
    for (size_t i = 0; i < settings.count; i++) {
        SCOPED_BUFFER(value);
        setting_append_joined(&value, &settings.items[i]);
        setenv(settings.items[i].name, buffer_text(&value), 1);
    }
    return wants_summary ? run_with_summary(argv + first) : become(argv + first);
}
