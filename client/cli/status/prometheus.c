#include "client/cli/status/prometheus.h"

#include "util/text.h"

static const struct metric {
    const char *name, *field, *help; /* a name that ends in _total makes a counter */
} metrics[] = {
    {"uptime_seconds", "uptime_seconds", "Time since the daemon started."},
    {"clients", "clients", "Open connections."},
    {"requests_total", "requests", "Compile requests answered."},
    {"hits_total", "hits", "Requests answered without a compile of their own."},
    {"failures_total", "failures", "Requests answered with an error."},
    {"error_hits_total", "error_hits", "Hits that served a stored compile error."},
    {"compiles_total", "compiles", "Compiles run."},
    {"links_total", "links", "Links run."},
    {"memory_stops_total", "memory_stops", "Program runs stopped for lack of memory."},
    {"saved_seconds_total", "saved_seconds", "Compile time that hits have saved."},
    {"compile_slots", "jobs", "Compiles that may run at once, over all daemons of the store."},
    {"store_entries", "entries", "Entries in the store, which daemons may share."},
    {"store_entry_bytes", "bytes", "Compressed size of the store's entries."},
    {"store_disk_bytes", "disk_bytes", "Size of the store's files."},
    {"store_max_bytes", "max_bytes", "Bound on the store's files."},
    {"store_free_bytes", "free_bytes", "Free space on the store's disk."},
    {"store_ruins", "ruined_stores", "Ruined stores that were set aside."},
    {"memory_entries", "memory_entries", "Entries in the memory cache."},
    {"memory_bytes", "memory_bytes", "Size of the memory cache."},
    {"repeat_hits_total", "repeat_hits",
     "Hits that clients have served by themselves, and reported."},
    {"pch_bytes", "pch_bytes", "Memory of the precompiled headers."},
    {"pch_compiles_total", "pch_compiles", "Compiles that used a precompiled header."},
    {"remote_hits_total", "remote.hits", "Entries fetched from the remote, and used."},
    {"remote_misses_total", "remote.misses", "Compiles for which the remote had nothing."},
    {"remote_rejected_total", "remote.rejected", "Values from the remote that were not authentic."},
    {"remote_errors_total", "remote.errors", "Failures to talk to the remote."},
    {"remote_uploads_total", "remote.uploads", "Entries uploaded."},
    {"remote_failed_uploads_total", "remote.failed_uploads", "Entries that could not be uploaded."},
    {"executors", "executor_count", "Running executors."},
    {"launches_total", "launches", "Kernels launched by executors."},
    {"faults_total", "faults", "Executors lost to a fault, a deadline or a kill."},
};

static void print_header(const char *name, const char *type, const char *help) {
    printf("# HELP kcache_%s %s\n# TYPE kcache_%s %s\n", name, help, name, type);
}

static void print_label(const char *name, const char *value) {
    SCOPED_BUFFER(line);
    text_append_line(&line, span_text(value));
    printf("%s=\"", name);
    for (const char *at = buffer_text(&line); *at; at++)
        printf("%s%c", strchr("\\\"", *at) ? "\\" : "", *at);
    putchar('"');
}

/* `labels` is empty, or starts with a comma. */
static void print_sample(const char *name, const struct daemon_report *report, const char *labels,
                         double value) {
    printf("kcache_%s{", name);
    print_label("socket", report->socket);
    printf("%s} %.15g\n", labels, value);
}

static void print_identities(const daemon_reports *reports) {
    print_header("up", "gauge", "Whether the daemon answers.");
    for_each_report (report, reports)
        print_sample("up", report, "", report->status != NULL);
    if (reports->count == 1 && !*reports->items->socket)
        puts("kcache_up{socket=\"\"} 0");
    print_header("info", "gauge", "The daemon's release, GPU and compiler.");
    for_each_report (report, reports) {
        if (!report->status)
            continue;
        const cJSON *gpu = item_at(report->status, "gpu");
        const char *labels[][2] = {
            {"socket", report->socket},
            {"version", text_at(report->status, "version", "")},
            {"gpu", text_at(gpu, "uuid", "")},
            {"gpu_name", text_at(gpu, "name", "")},
            {"nvrtc", text_at(item_at(report->status, "toolkit"), "nvrtc_version", "")},
        };
        for (size_t i = 0; i < COUNT_OF(labels); i++) {
            fputs(i ? "," : "kcache_info{", stdout);
            print_label(labels[i][0], labels[i][1]);
        }
        puts("} 1");
    }
}

static void print_states(const daemon_reports *reports) {
    static const char *const parts[] = {"store", "toolkit", "remote"};
    static const char *const states[] = {"waiting", "queued", "compiling", "storing",
                                         "awaiting_memory"};
    print_header("problem", "gauge", "Whether this part is out of order; kcache doctor says why.");
    for_each_report (report, reports) {
        for (size_t i = 0; report->status && i < COUNT_OF(parts); i++) {
            const char *problem =
                text_at(report->status, phrase_of("%s_problem", parts[i]).text, NULL);
            print_sample("problem", report, phrase_of(",part=\"%s\"", parts[i]).text,
                         problem != NULL);
        }
    }
    print_header("compiles_in_progress", "gauge", "Compiles in this state.");
    for_each_report (report, reports) {
        const cJSON *counts = item_at(report->status, "running_counts");
        for (size_t i = 0; counts && i < COUNT_OF(states); i++)
            print_sample("compiles_in_progress", report, phrase_of(",state=\"%s\"", states[i]).text,
                         number_at(counts, states[i]));
    }
}

static int plain_length(const char *key) {
    return key ? (int)strspn(key, "abcdefghijklmnopqrstuvwxyz_") : 0;
}

static void print_kind_metrics(const daemon_reports *reports) {
    static const struct metric counters[] = {
        {"kind_compiles_total", "compiles", "Jobs of this kind that were run."},
        {"kind_hits_total", "hits", "Hits of this kind."},
        {"kind_not_cached_total", "not_cached", "Runs of this kind that could not be cached."},
    };
    for (const struct metric *metric = counters; metric < counters + COUNT_OF(counters); metric++) {
        print_header(metric->name, "counter", metric->help);
        for_each_report (report, reports) {
            const cJSON *kind;
            cJSON_ArrayForEach (kind, item_at(report->status, "kinds"))
                print_sample(
                    metric->name, report,
                    phrase_of(",kind=\"%.*s\"", plain_length(kind->string), kind->string).text,
                    number_at(kind, metric->field));
        }
    }
}

static void print_histogram(const struct daemon_report *report, const cJSON *outcome) {
    const cJSON *bounds = item_at(report->status, "latency_bounds"), *bound;
    const cJSON *within = item_at(outcome, "within");
    char own[48], labels[96];
    int index = 0;
    snprintf(own, sizeof own, ",outcome=\"%.*s\"", plain_length(outcome->string), outcome->string);
    cJSON_ArrayForEach (bound, bounds) {
        snprintf(labels, sizeof labels, "%s,le=\"%g\"", own, bound->valuedouble);
        print_sample("request_seconds_bucket", report, labels,
                     cJSON_GetNumberValue(cJSON_GetArrayItem(within, index++)));
    }
    snprintf(labels, sizeof labels, "%s,le=\"+Inf\"", own);
    print_sample("request_seconds_bucket", report, labels, number_at(outcome, "count"));
    print_sample("request_seconds_sum", report, own, number_at(outcome, "seconds"));
    print_sample("request_seconds_count", report, own, number_at(outcome, "count"));
}

void print_status_prometheus(const daemon_reports *reports) {
    print_identities(reports);
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        print_header(metric->name, strstr(metric->name, "_total") ? "counter" : "gauge",
                     metric->help);
        for_each_report (report, reports) {
            struct span field = span_text(metric->field);
            const cJSON *object =
                span_strip(&field, "remote.") ? item_at(report->status, "remote") : report->status;
            if (cJSON_IsNumber(item_at(object, field.data)))
                print_sample(metric->name, report, "", number_at(object, field.data));
        }
    }
    print_kind_metrics(reports);
    print_states(reports);
    print_header("request_seconds", "histogram",
                 "Time from a compile request's arrival to its reply.");
    for_each_report (report, reports) {
        const cJSON *latency = item_at(report->status, "latency"), *outcome;
        cJSON_ArrayForEach (outcome, latency)
            print_histogram(report, outcome);
    }
}
