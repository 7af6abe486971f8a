/* The status, laid out for a person. */
#include "client/cli/shared/format.h"
#include "client/cli/shared/table.h"
#include "client/cli/shared/terminal.h"
#include "client/cli/status/status_formats.h"
#include "util/text.h"

enum { MOST_COMPILES_SHOWN = 20 };

PRINTF_LIKE(2) static void print_row(const char *label, const char *format, ...) {
    SCOPED_BUFFER(value);
    SCOPED_BUFFER(printable);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    text_append_line(&printable, buffer_span(&value));
    print_coloured(stdout, strcmp(label, "Warning") == 0 ? YELLOW : BOLD, 10, label);
    printf(" %s\n", buffer_text(&printable));
}

static void print_setup(const cJSON *status) {
    const cJSON *gpu = cJSON_GetObjectItem(status, "gpu");
    const cJSON *toolkit = cJSON_GetObjectItem(status, "toolkit");
    print_row("Daemon", "kcached %s, pid %.0f, up %s, at %s", text_at(status, "version", "?"),
              number_at(status, "pid"), duration_at(status, "uptime_seconds").text,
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

static void print_use(const cJSON *status) {
    char remote[48] = "";
    if (cJSON_IsObject(cJSON_GetObjectItem(status, "remote")))
        snprintf(remote, sizeof remote, ", %.0f remote", number_at(status, "remote_hits"));
    print_row("Hit rate", "%.1f%% of %s (%.0f memory, %.0f disk, %.0f joined%s)",
              number_at(status, "hit_rate") * 100,
              count_at(status, "requests", "request", "requests").text,
              number_at(status, "memory_hits"), number_at(status, "disk_hits"),
              number_at(status, "joined_hits"), remote);
    print_row("Compiles", "%.0f run, and %s; %s failed", number_at(status, "compiles"),
              count_at(status, "links", "link", "links").text,
              count_at(status, "failures", "request", "requests").text);
    print_row("Saved", "%s of compile time", duration_at(status, "saved_seconds").text);
}

static void print_store(const cJSON *status) {
    const cJSON *own = cJSON_GetObjectItem(status, "own_use");
    print_row("Store", "%s, %s of %s, in %s", count_at(status, "entries", "entry", "entries").text,
              size_at(status, own ? "disk_bytes" : "bytes").text, size_at(status, "max_bytes").text,
              text_at(status, "cache_dir", "?"));
    if (own && number_at(own, "entries") < number_at(status, "entries"))
        print_row("Yours", "%s, %s", count_at(own, "entries", "entry", "entries").text,
                  size_at(own, "bytes").text);
    for (const char *const *name = (const char *const[]){"store_problem", "store_warning", NULL};
         *name; name++) {
        if (text_at(status, *name, NULL))
            print_row("Warning", "%s", text_at(status, *name, NULL));
    }
    if (number_at(status, "ruined_stores") > 0)
        print_row("Warning", "%s set aside; see kcache doctor",
                  count_at(status, "ruined_stores", "ruined store was", "ruined stores were").text);
    print_row("Memory", "%s, %s", count_at(status, "memory_entries", "entry", "entries").text,
              size_at(status, "memory_bytes").text);
    if (number_at(status, "pchs_made") > 0)
        print_row("Headers", "%.0f precompiled, %s; used by %s", number_at(status, "pch_count"),
                  size_at(status, "pch_bytes").text,
                  count_at(status, "pch_compiles", "compile", "compiles").text);
}

static void print_remote(const cJSON *status) {
    const cJSON *remote = cJSON_GetObjectItem(status, "remote");
    if (!cJSON_IsObject(remote))
        return;
    print_row("Remote", "%s is %s%s%s", text_at(remote, "url", "?"), text_at(remote, "state", "?"),
              cJSON_IsTrue(cJSON_GetObjectItem(remote, "read_only")) ? ", read-only" : "",
              cJSON_IsTrue(cJSON_GetObjectItem(remote, "has_key")) ? "" : ", with no fleet key");
    print_row("", "%s", remote_counts_phrase(remote).text);
    if (text_at(status, "remote_problem", NULL))
        print_row("Warning", "%s", text_at(status, "remote_problem", NULL));
}

/* A long queue is counted in full, but not listed. */
static int count_running(const cJSON *status) {
    const cJSON *counts = cJSON_GetObjectItem(status, "running_counts"), *count;
    int total = counts ? 0 : cJSON_GetArraySize(cJSON_GetObjectItem(status, "running"));
    cJSON_ArrayForEach (count, counts)
        total += count->valueint;
    return total;
}

static void print_running(const cJSON *status) {
    const cJSON *running = cJSON_GetObjectItem(status, "running");
    int count = count_running(status);
    if (count == 0)
        print_row("Running", "nothing (%s)",
                  count_at(status, "jobs", "compile slot", "compile slots").text);
    for (int i = 0; i < count && i < MOST_COMPILES_SHOWN; i++) {
        const cJSON *compile = cJSON_GetArrayItem(running, i);
        print_row(i == 0 ? "Running" : "", "%s (%s): %s for %s, %.0f asking",
                  text_at(compile, "name", "another user's program"), text_at(compile, "arch", "?"),
                  text_at(compile, "state", "?"), duration_at(compile, "seconds").text,
                  number_at(compile, "askers"));
    }
    if (count > MOST_COMPILES_SHOWN)
        print_row("", "and %d more", count - MOST_COMPILES_SHOWN);
}

static struct phrase user_of(const cJSON *object) {
    return user_phrase(number_at(object, "user"));
}

static void print_executors(const cJSON *status) {
    const cJSON *executors = cJSON_GetObjectItem(status, "executors"), *item;
    const cJSON *users = cJSON_GetObjectItem(status, "gpu_users");
    if (!executors || !cJSON_IsObject(cJSON_GetObjectItem(status, "gpu")))
        return;
    print_row("Executors", "%.0f of %.0f running; %s, %s", number_at(status, "executor_count"),
              number_at(status, "max_executors"),
              count_at(status, "launches", "launch", "launches").text,
              count_at(status, "faults", "fault", "faults").text);
    cJSON_ArrayForEach (item, executors)
        print_row("", "pid %.0f, %s's%s, %s: %s, %s of GPU memory, %s pinned, %s, %s",
                  number_at(item, "pid"), user_of(item).text,
                  cJSON_IsTrue(cJSON_GetObjectItem(item, "exclusive")) ? ", exclusive" : "",
                  text_at(item, "state", "?"), count_at(item, "clients", "client", "clients").text,
                  size_at(item, "gpu_bytes").text, size_at(item, "pinned_bytes").text,
                  count_at(item, "modules", "module", "modules").text,
                  count_at(item, "launches", "launch", "launches").text);
    cJSON_ArrayForEach (item, users) {
        if (text_at(item, "last_fault", NULL))
            print_row("Last fault", "of %s: %s", user_of(item).text,
                      text_at(item, "last_fault", NULL));
    }
}

static const char *problem_of(const struct daemon_report *report) {
    return report->error ? report->error->message
                         : text_at(report->status, "toolkit_problem",
                                   text_at(report->status, "store_problem",
                                           text_at(report->status, "remote_problem", NULL)));
}

PRINTF_LIKE(3)
static void add_cell(struct table *table, const cJSON *source, const char *format, ...) {
    SCOPED_BUFFER(cell);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&cell, format, arguments);
    va_end(arguments);
    table_add(table, source ? buffer_span(&cell) : span_text("-"));
}

static void print_overview(const struct daemon_reports *reports) {
    static const char *const titles[] = {"GPU",      "STATE",   "CLIENTS", "REQUESTS",
                                         "HIT RATE", "RUNNING", "SAVED",   "SOCKET"};
    struct table table = {0};
    for (size_t i = 0; i < COUNT_OF(titles); i++)
        table_add_text(&table, titles[i]);
    for_each_report (report, reports) {
        const cJSON *status = report->status, *gpu = cJSON_GetObjectItem(status, "gpu");
        add_cell(&table, cJSON_IsObject(gpu) ? gpu : NULL, "%.0f %s", number_at(gpu, "index"),
                 text_at(gpu, "name", "?"));
        table_add_text(&table, report->error ? "silent" : problem_of(report) ? "problem" : "ok");
        add_cell(&table, status, "%.0f", number_at(status, "clients"));
        add_cell(&table, status, "%.0f", number_at(status, "requests"));
        add_cell(&table, status, "%.1f%%", number_at(status, "hit_rate") * 100);
        add_cell(&table, status, "%d", count_running(status));
        add_cell(&table, status, "%s", duration_at(status, "saved_seconds").text);
        table_add_text(&table, report->socket);
    }
    table_print(&table, "llrrrrrl");
    for (size_t i = 1; i < reports->count; i++) {
        if (problem_of(&reports->items[i]))
            print_row("Warning", "%s: %s", reports->items[i].socket,
                      problem_of(&reports->items[i]));
    }
}

void print_status_text(const struct daemon_reports *reports) {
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
