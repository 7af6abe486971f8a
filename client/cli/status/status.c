/* kcache status: prints the daemons' reports as text, for Prometheus or as JSON. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/shared/options.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/status/daemons.h"
#include "client/cli/status/prometheus.h"
#include "util/text.h"

static const char usage[] =
    "Usage: kcache status [--json | --prometheus] [--watch[=SECONDS]]\n"
    "Shows the daemon that this shell's compiles go to, and a line for each other GPU's. With\n"
    "$KCACHE_SOCKET it shows that daemon alone. It never starts a daemon.\n"
    "\n"
    "  --json             print everything as JSON\n"
    "  --prometheus       print metrics and latency histograms in Prometheus's text format\n"
    "  --watch[=SECONDS]  print again at this interval until interrupted (default: 2)\n"
    "\n"
    "Examples:\n"
    "  kcache status --watch=0.5\n"
    "  kcache status --prometheus > kcache.tmp && mv kcache.tmp kcache.prom\n";

enum format { AS_TEXT, AS_JSON, AS_PROMETHEUS };
enum { MOST_COMPILES_SHOWN = 20, MOST_REASONS_SHOWN = 10 };

PRINTF_LIKE(2) static void print_row(const char *label, const char *format, ...) {
    SCOPED_BUFFER(value);
    APPEND_ARGUMENTS(&value, format);
    print_coloured(strcmp(label, "Warning") == 0 ? YELLOW : BOLD, 10, label);
    print_text(stdout, " %s\n", buffer_text(&value));
}

static void print_warning(const cJSON *status, const char *field) {
    if (text_at(status, field, NULL))
        print_row("Warning", "%s", text_at(status, field, NULL));
}

static void print_setup(const cJSON *status) {
    const cJSON *gpu = item_at(status, "gpu");
    const cJSON *toolkit = item_at(status, "toolkit");
    print_row("Daemon", "kcached %s, pid %.0f, up %s, at %s", text_at(status, "version", "?"),
              number_at(status, "pid"), duration_at(status, "uptime_seconds"),
              text_at(status, "socket", "?"));
    if (cJSON_IsObject(gpu))
        print_row("GPU", "%s, %s, %s", text_at(gpu, "name", "?"), text_at(gpu, "arch", "?"),
                  text_at(gpu, "uuid", "?"));
    else
        print_row("GPU", "none; requests must name an arch");
    if (cJSON_IsObject(toolkit))
        print_row("Toolkit", "NVRTC %s in %s", text_at(toolkit, "nvrtc_version", "?"),
                  text_at(toolkit, "path", "?"));
    else
        print_row("Toolkit", "%s", text_at(status, "toolkit_problem", "being loaded"));
    if (text_at(toolkit, "passed_over", NULL))
        print_row("Warning", "CUDA_HOME is %s, which has no libnvrtc",
                  text_at(toolkit, "passed_over", NULL));
}

static void print_kinds(const cJSON *status) {
    const cJSON *kind;
    const char *label = "Kinds";
    cJSON_ArrayForEach (kind, item_at(status, "kinds")) {
        double not_cached = number_at(kind, "not_cached");
        if (!kind->string ||
            number_at(kind, "compiles") + number_at(kind, "hits") + not_cached == 0)
            continue;
        print_row(label, "%s: %.0f run, %s%s",
                  strcmp(kind->string, "host_compiler") == 0 ? "host compiler" : kind->string,
                  number_at(kind, "compiles"), count_at(kind, "hits", "hit", "hits"),
                  not_cached > 0 ? phrase_of(", %.0f not cached", not_cached).text : "");
        label = "";
    }
}

static void print_not_cached(const cJSON *status) {
    const cJSON *reasons = item_at(status, "not_cached");
    int count = cJSON_GetArraySize(reasons);
    for (int i = 0; i < count && i < MOST_REASONS_SHOWN; i++) {
        const cJSON *reason = cJSON_GetArrayItem(reasons, i);
        double user = number_at(reason, "user"), calls = number_at(reason, "count");
        const char *name = text_at(reason, "name", "");
        print_row(i == 0 ? "Not cached" : "", "%s%s%s%s%s: %s",
                  user == geteuid() ? "" : phrase_of("%s's ", user_phrase(user).text).text,
                  text_at(reason, "tool", "?"), *name ? " " : "", name,
                  calls > 1 ? phrase_of(" (the last of %.0f calls)", calls).text : "",
                  text_at(reason, "reason", "?"));
    }
    if (count > MOST_REASONS_SHOWN)
        print_row("", "and %d more reasons; --json shows them", count - MOST_REASONS_SHOWN);
}

static void print_use(const cJSON *status) {
    char remote[48] = "";
    if (cJSON_IsObject(item_at(status, "remote")))
        snprintf(remote, sizeof remote, ", %.0f remote", number_at(status, "remote_hits"));
    print_row("Hit rate", "%.1f%% of %s (%.0f memory, %.0f disk, %.0f joined%s)",
              number_at(status, "hit_rate") * 100,
              count_at(status, "requests", "request", "requests"), number_at(status, "memory_hits"),
              number_at(status, "disk_hits"), number_at(status, "joined_hits"), remote);
    print_row("Compiles", "%.0f run, and %s; %s failed", number_at(status, "compiles"),
              count_at(status, "links", "link", "links"),
              count_at(status, "failures", "request", "requests"));
    print_kinds(status);
    print_not_cached(status);
    print_row("Saved", "%s of compile time", duration_at(status, "saved_seconds"));
}

static void print_store(const cJSON *status) {
    const cJSON *own = item_at(status, "own_use");
    print_row("Store", "%s, %s of %s, in %s", count_at(status, "entries", "entry", "entries"),
              size_at(status, own ? "disk_bytes" : "bytes"), size_at(status, "max_bytes"),
              text_at(status, "cache_dir", "?"));
    if (text_at(status, "shared_cache_dir", NULL))
        print_row("", "on this machine, because %s is on a network file system",
                  text_at(status, "shared_cache_dir", NULL));
    if (own && number_at(own, "entries") < number_at(status, "entries"))
        print_row("Yours", "%s, %s", count_at(own, "entries", "entry", "entries"),
                  size_at(own, "bytes"));
    print_warning(status, "store_problem");
    print_warning(status, "store_warning");
    if (number_at(status, "ruined_stores") > 0)
        print_row("Warning", "%s set aside; see kcache doctor",
                  count_at(status, "ruined_stores", "ruined store was", "ruined stores were"));
    print_row("Memory", "%s, %s", count_at(status, "memory_entries", "entry", "entries"),
              size_at(status, "memory_bytes"));
    if (number_at(status, "pchs_made") > 0)
        print_row("Headers", "%.0f precompiled, %s; used by %s", number_at(status, "pch_count"),
                  size_at(status, "pch_bytes"),
                  count_at(status, "pch_compiles", "compile", "compiles"));
}

static void print_remote(const cJSON *status) {
    const cJSON *remote = item_at(status, "remote");
    if (!cJSON_IsObject(remote))
        return;
    print_row("Remote", "%s is %s%s%s", text_at(remote, "url", "?"), text_at(remote, "state", "?"),
              cJSON_IsTrue(item_at(remote, "read_only")) ? ", read-only" : "",
              cJSON_IsTrue(item_at(remote, "has_key")) ? "" : ", with no fleet key");
    print_row("", "%s", remote_counts_phrase(remote).text);
    print_warning(status, "remote_problem");
}

/* "running" may be cut short, so it is counted only if the daemon sends no "running_counts". */
static int count_running(const cJSON *status) {
    const cJSON *counts = item_at(status, "running_counts"), *count;
    int total = counts ? 0 : cJSON_GetArraySize(item_at(status, "running"));
    cJSON_ArrayForEach (count, counts)
        total += count->valueint;
    return total;
}

static void print_running(const cJSON *status) {
    const cJSON *running = item_at(status, "running");
    int count = count_running(status);
    if (count == 0)
        print_row("Running", "nothing (%s)",
                  count_at(status, "jobs", "compile slot", "compile slots"));
    for (int i = 0; i < count && i < MOST_COMPILES_SHOWN; i++) {
        const cJSON *compile = cJSON_GetArrayItem(running, i);
        const char *state = text_at(compile, "state", "?"), *arch = text_at(compile, "arch", "?");
        print_row(i == 0 ? "Running" : "", "%s (%s): %s for %s, %.0f asking",
                  text_at(compile, "name", "another user's program"), *arch ? arch : "default arch",
                  strcmp(state, "awaiting_memory") == 0 ? "waiting for memory" : state,
                  duration_at(compile, "seconds"), number_at(compile, "askers"));
    }
    if (count > MOST_COMPILES_SHOWN)
        print_row("", "and %d more", count - MOST_COMPILES_SHOWN);
    if (number_at(status, "memory_stops") > 0)
        print_row("Warning",
                  "memory ran short, and %s stopped and started again; build with fewer jobs",
                  count_at(status, "memory_stops", "compile was", "compiles were"));
}

static void print_executors(const cJSON *status) {
    const cJSON *executors = item_at(status, "executors"), *item;
    const cJSON *users = item_at(status, "gpu_users");
    if (!executors || !cJSON_IsObject(item_at(status, "gpu")))
        return;
    print_row("Executors", "%.0f of %.0f running; %s, %s", number_at(status, "executor_count"),
              number_at(status, "max_executors"),
              count_at(status, "launches", "launch", "launches"),
              count_at(status, "faults", "fault", "faults"));
    cJSON_ArrayForEach (item, executors)
        print_row("", "pid %.0f, %s's%s, %s: %s, %s of GPU memory, %s pinned, %s, %s",
                  number_at(item, "pid"), user_phrase(number_at(item, "user")).text,
                  cJSON_IsTrue(item_at(item, "exclusive")) ? ", exclusive" : "",
                  text_at(item, "state", "?"), count_at(item, "clients", "client", "clients"),
                  size_at(item, "gpu_bytes"), size_at(item, "pinned_bytes"),
                  count_at(item, "modules", "module", "modules"),
                  count_at(item, "launches", "launch", "launches"));
    cJSON_ArrayForEach (item, users) {
        if (text_at(item, "last_fault", NULL))
            print_row("Last fault", "of %s: %s", user_phrase(number_at(item, "user")).text,
                      text_at(item, "last_fault", NULL));
    }
}

static const char *problem_of(const struct daemon_report *report) {
    return report->error ? report->error->message
                         : text_at(report->status, "toolkit_problem",
                                   text_at(report->status, "store_problem",
                                           text_at(report->status, "remote_problem", NULL)));
}

static void print_overview(const daemon_reports *reports) {
    static const char *const titles[] = {"GPU",      "STATE",   "CLIENTS", "REQUESTS",
                                         "HIT RATE", "RUNNING", "SAVED",   "SOCKET"};
    SCOPED_BUFFER(table);
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_printf(&table, "%s", titles[i]);
    for_each_report (report, reports) {
        const cJSON *status = report->status, *gpu = item_at(status, "gpu");
        table_printf(&table, cJSON_IsObject(gpu) ? "%.0f %s" : "-", number_at(gpu, "index"),
                     text_at(gpu, "name", "?"));
        table_printf(&table, "%s",
                     report->error        ? "silent"
                     : problem_of(report) ? "problem"
                                          : "ok");
        table_printf(&table, status ? "%.0f" : "-", number_at(status, "clients"));
        table_printf(&table, status ? "%.0f" : "-", number_at(status, "requests"));
        table_printf(&table, status ? "%.1f%%" : "-", number_at(status, "hit_rate") * 100);
        table_printf(&table, status ? "%d" : "-", count_running(status));
        table_printf(&table, "%s", status ? duration_at(status, "saved_seconds") : "-");
        table_printf(&table, "%s", report->socket);
    }
    table_print(&table, "llrrrrrl");
    for (size_t i = 1; i < reports->count; i++) {
        if (problem_of(&reports->items[i]))
            print_row("Warning", "%s: %s", reports->items[i].socket,
                      problem_of(&reports->items[i]));
    }
}

static void print_status_text(const daemon_reports *reports) {
    const cJSON *status = reports->items[0].status;
    if (status) {
        print_setup(status);
        print_use(status);
        print_store(status);
        print_remote(status);
        print_running(status);
        print_executors(status);
    }
    if (status && reports->count > 1)
        putchar('\n');
    if (reports->count > 1)
        print_overview(reports);
}

/* The reports are spliced together as text, since cJSON would round their large numbers. */
static void print_status_json(const daemon_reports *reports) {
    SCOPED_BUFFER(out);
    const struct daemon_report *own = reports->items;
    SCOPED_JSON(error) = own->error ? json_of_error(own->error) : NULL;
    char *failure = error ? cJSON_PrintUnformatted(error) : NULL;
    require_memory(failure || own->json);
    buffer_append_text(&out, failure ? failure : own->json);
    cJSON_free(failure);
    out.size -= out.size > 0; /* reopens the object */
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
    CLEANUP(daemon_reports_free) daemon_reports reports = {0};
    daemon_reports_gather(&reports);
    fputs(preamble, stdout);
    if (format == AS_TEXT)
        print_status_text(&reports);
    else if (format == AS_JSON)
        print_status_json(&reports);
    else
        print_status_prometheus(&reports);
    fflush(stdout);
    const kcache_error *error = reports.items[0].error;
    if (!error || format == AS_PROMETHEUS) /* whose kcache_up metric shows the failure */
        return EXIT_DONE;
    return format == AS_JSON ? exit_status_of(error) : report_error(error, false);
}

/* Goes on while no daemon answers, since one may come back. Ends only if output fails. */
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

int command_status(char **argv) {
    bool as_json = false, as_prometheus = false;
    const char *period = NULL;
    const struct cli_option rules[] = {{"json", .flag = &as_json},
                                       {"prometheus", .flag = &as_prometheus},
                                       {"watch", .text = &period, .default_value = "2"},
                                       {"help", 'h', .usage = usage},
                                       {0}};
    struct option_parser parser = {"status", argv + 1, .rules = rules};
    while (option_parser_next(&parser)) {
        if (parser.operand)
            return option_parser_refuse(&parser, parser.operand);
        if (as_json && as_prometheus)
            return report_usage("status", "give --json or --prometheus, not both");
    }
    if (parser.status != KEEP_GOING)
        return parser.status;
    if (*parser.words)
        return option_parser_refuse(&parser, *parser.words);
    enum format format = as_json ? AS_JSON : as_prometheus ? AS_PROMETHEUS : AS_TEXT;
    if (!period)
        return show(format, "");
    char *end = NULL;
    double seconds = strtod(period, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds >= 0.05 && seconds <= 86400))
        return report_usage("status", "--watch takes from 0.05 to 86400 seconds, not \"%s\"",
                            period);
    return watch(format, seconds);
}
