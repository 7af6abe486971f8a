/* kcache status: its options, its JSON, and watching. */
#include <getopt.h>
#include <stdlib.h>
#include <time.h>

#include "client/cli/shared/terminal.h"
#include "client/cli/status/status_formats.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache status [--json | --prometheus] [--watch[=SECONDS]]\n"
    "Shows the daemon that this shell's compiles go to, and a line for each other GPU's. With\n"
    "$KCACHE_SOCKET it shows that daemon alone. It never starts a daemon of its own.\n"
    "\n"
    "  --json             print all of it as JSON\n"
    "  --prometheus       print metrics and latency histograms in Prometheus's text format\n"
    "  --watch[=SECONDS]  print it again this often, until interrupted (2)\n"
    "\n"
    "Examples:\n"
    "  kcache status --watch=0.5\n"
    "  kcache status --prometheus > kcache.tmp && mv kcache.tmp kcache.prom\n";

enum format { AS_TEXT, AS_JSON, AS_PROMETHEUS };

/* The reports are spliced as they came, since cJSON would round their large numbers. */
static void print_json(const struct daemon_reports *reports) {
    SCOPED_BUFFER(out);
    const struct daemon_report *own = reports->items;
    char *failure = own->error ? json_take_text(json_of_error(own->error)) : NULL;
    buffer_append_text(&out, failure ? failure : own->json);
    cJSON_free(failure);
    out.size -= out.size > 0;
    buffer_append_text(&out, ",\"other_daemons\":[");
    for (const struct daemon_report *report = reports->items + 1;
         report < reports->items + reports->count; report++) {
        buffer_append_text(&out, report > reports->items + 1 ? "," : "");
        buffer_append_text(&out, report->json ? report->json : "{\"socket\":");
        if (report->json)
            continue;
        text_append_json(&out, span_text(report->socket));
        buffer_append_text(&out, ",\"error\":");
        text_append_json(&out, span_text(report->error->message));
        buffer_append_text(&out, "}");
    }
    printf("%s]}\n", buffer_text(&out));
}

static int show(enum format format, const char *preamble) {
    static void (*const printers[])(const struct daemon_reports *) = {print_status_text, print_json,
                                                                      print_status_prometheus};
    CLEANUP(daemon_reports_free) struct daemon_reports reports;
    const kcache_error *error = daemon_reports_gather(&reports);
    fputs(preamble, stdout);
    if (reports.count > 0)
        printers[format](&reports);
    fflush(stdout);
    if (!error || (format == AS_PROMETHEUS && reports.count > 0)) /* kcache_up tells */
        return EXIT_DONE;
    return format == AS_JSON && reports.count > 0 ? exit_status_of(error)
                                                  : report_error(error, format == AS_JSON);
}

/* A daemon that is away is shown as such, and may come back. */
static int watch(enum format format, double seconds) {
    const struct timespec pause = {(time_t)seconds,
                                   (long)((seconds - (double)(time_t)seconds) * 1e9)};
    bool redraws = format == AS_TEXT && is_live_terminal(stdout);
    for (bool is_first = true; fflush(stdout) == 0; is_first = false) {
        if (!is_first)
            nanosleep(&pause, NULL);
        show(format, redraws ? "\033[H\033[2J" : is_first || format == AS_JSON ? "" : "\n");
    }
    return EXIT_FAILED;
}

int command_status(int argc, char **argv) {
    static const struct option flags[] = {{"json", no_argument, NULL, AS_JSON},
                                          {"prometheus", no_argument, NULL, AS_PROMETHEUS},
                                          {"watch", optional_argument, NULL, 'w'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    enum format format = AS_TEXT;
    const char *period = NULL;
    opterr = 0;
    for (int flag, word = 1; (flag = getopt_long(argc, argv, "+h", flags, NULL)) != -1;
         word = optind) {
        if (flag == 'h')
            return print_usage(usage);
        if (flag == '?')
            return report_usage("status", "%s is not an option", argv[word]);
        if (flag == 'w')
            period = optarg                                    ? optarg
                     : optind < argc && argv[optind][0] != '-' ? argv[optind++]
                                                               : "2";
        else if (format != AS_TEXT && (int)format != flag)
            return report_usage("status", "give --json or --prometheus, not both");
        else
            format = (enum format)flag;
    }
    if (optind < argc)
        return report_usage("status", "%s is not an option", argv[optind]);
    if (!period)
        return show(format, "");
    char *end = NULL;
    double seconds = strtod(period, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds >= 0.05 && seconds <= 86400))
        return report_usage("status", "--watch takes from 0.05 to 86400 seconds, not \"%s\"",
                            period);
    return watch(format, seconds);
}
