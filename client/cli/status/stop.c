#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "client/cli/shared/options.h"
#include "client/cli/status/daemons.h"
#include "proto/wire.h"
#include "util/io.h"

static const char usage[] =
    "Usage: kcache stop [--all]\n"
    "Stops the daemon that this shell's compiles go to, and waits until it has exited. The store\n"
    "stays, and the next compile starts a new daemon. A service is left to systemctl.\n"
    "\n"
    "  --all   stop your other daemons on this machine too, such as those of other venvs and jobs\n"
    "\n"
    "Example:\n"
    "  kcache stop --all && pip uninstall kcache-cuda\n";

/* A daemon in another container reports a pid that means another process here. */
static bool is_running_daemon(pid_t pid) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(stat);
    buffer_printf(&path, "/proc/%d/stat", pid);
    return file_read(buffer_text(&path), 4096, &stat) == 0 &&
           span_contains(buffer_span(&stat), " (kcached) ") &&
           !span_contains(buffer_span(&stat), ") Z ");
}

static int stop_daemon(const struct daemon_report *report) {
    enum { PAUSE_US = 10 * 1000, PATIENCE_US = 60 * 1000 * 1000 };
    pid_t pid = (pid_t)number_at(report->status, "pid");
    if (!is_running_daemon(pid))
        return report_failure(KCACHE_ERROR_NOT_FOUND, false,
                              "the daemon at %s is in another container; stop it there",
                              report->socket);
    if (kill(pid, SIGTERM) < 0)
        return report_failure(KCACHE_ERROR_INVALID, false,
                              "cannot stop the daemon at %s: %s; ask its owner", report->socket,
                              strerror(errno));
    for (uint64_t started = monotonic_us(); is_running_daemon(pid); usleep(PAUSE_US)) {
        if (monotonic_us() - started > PATIENCE_US)
            return report_failure(
                KCACHE_ERROR_TIMEOUT, false,
                "the daemon is still finishing its requests; kill %d ends it at once", pid);
    }
    print_text(stdout, "Stopped the daemon at %s.\n", report->socket);
    return EXIT_DONE;
}

int command_stop(char **argv) {
    bool stops_all = false, has_found = false;
    const struct cli_option rules[] = {
        {"all", .flag = &stops_all}, {"help", 'h', .usage = usage}, {0}};
    struct option_parser parser = {"stop", argv + 1, rules, .is_strict = true};
    if (option_parser_read_all(&parser, NULL) != KEEP_GOING)
        return parser.status;
    CLEANUP(daemon_reports_free) daemon_reports reports = {0};
    SCOPED_BUFFER(services);
    daemon_reports_gather(&reports);
    list_service_sockets(&services);
    int status = EXIT_DONE;
    for (size_t i = 0; i < (stops_all ? reports.count : 1); i++) {
        const struct daemon_report *report = &reports.items[i];
        bool is_service = wire_list_has(buffer_span(&services), span_text(report->socket));
        if (is_service && !stops_all)
            return report_failure(
                KCACHE_ERROR_INVALID, false,
                "the daemon at %s is a service; use systemctl stop kcached.target", report->socket);
        if (is_service || (report->error && report->error->code == KCACHE_ERROR_NO_DAEMON))
            continue;
        has_found = true;
        if (report->error ? report_error(report->error, false) : stop_daemon(report))
            status = EXIT_FAILED;
    }
    if (!has_found)
        puts("No daemon is running.");
    return status;
}
