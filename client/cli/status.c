/* kcache status: the daemon's report, as it is or laid out for a person. */
#include <pwd.h>
#include <stdlib.h>

#include "client/cli/output.h"
#include "proto/text.h"

static const char usage[] = "Usage: kcache status [--json]\n"
                            "Shows the daemon's state. It never starts a daemon.\n";

enum { TIMEOUT_MS = 30 * 1000, MOST_COMPILES_SHOWN = 20 };

static const char *text_at(const cJSON *object, const char *name, const char *otherwise) {
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(object, name));
    return text ? text : otherwise;
}

static double number_at(const cJSON *object, const char *name) {
    const cJSON *item = cJSON_GetObjectItem(object, name);
    return cJSON_IsNumber(item) ? item->valuedouble : 0;
}

PRINTF_LIKE(2) static void print_row(const char *label, const char *format, ...) {
    SCOPED_BUFFER(value);
    SCOPED_BUFFER(printable);
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&value, format, arguments);
    va_end(arguments);
    text_append_line(&printable, buffer_span(&value));
    printf("%-10s %s\n", label, buffer_text(&printable));
}

/* Text that lasts until the end of the expression that made it. */
struct phrase {
    char text[32];
};

static struct phrase duration_at(const cJSON *object, const char *name) {
    struct phrase phrase;
    double seconds = number_at(object, name);
    long minutes = (long)(seconds / 60);
    if (minutes == 0)
        snprintf(phrase.text, sizeof phrase.text, "%.2f s", seconds);
    else if (minutes < 60)
        snprintf(phrase.text, sizeof phrase.text, "%d min %d s", (int)minutes, (int)seconds % 60);
    else
        snprintf(phrase.text, sizeof phrase.text, "%d h %d min", (int)(minutes / 60),
                 (int)(minutes % 60));
    return phrase;
}

static struct phrase size_at(const cJSON *object, const char *name) {
    struct phrase phrase;
    SCOPED_BUFFER(text);
    text_append_size(&text, (uint64_t)number_at(object, name));
    snprintf(phrase.text, sizeof phrase.text, "%s", buffer_text(&text));
    return phrase;
}

static struct phrase count_at(const cJSON *object, const char *name, const char *one,
                              const char *many) {
    struct phrase phrase;
    double count = number_at(object, name);
    snprintf(phrase.text, sizeof phrase.text, "%.0f %s", count, count == 1 ? one : many);
    return phrase;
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
    print_row("Hit rate", "%.1f%% of %s (%.0f memory, %.0f disk, %.0f joined)",
              number_at(status, "hit_rate") * 100,
              count_at(status, "requests", "request", "requests").text,
              number_at(status, "memory_hits"), number_at(status, "disk_hits"),
              number_at(status, "joined_hits"));
    print_row("Compiles", "%.0f run, and %s; %s failed", number_at(status, "compiles"),
              count_at(status, "links", "link", "links").text,
              count_at(status, "failures", "request", "requests").text);
    print_row("Saved", "%s of compile time", duration_at(status, "saved_seconds").text);
    print_row("Store", "%s, %s of %s, in %s", count_at(status, "entries", "entry", "entries").text,
              size_at(status, "bytes").text, size_at(status, "max_bytes").text,
              text_at(status, "cache_dir", "?"));
    if (text_at(status, "store_problem", NULL))
        print_row("Warning", "%s", text_at(status, "store_problem", NULL));
    print_row("Memory", "%s, %s", count_at(status, "memory_entries", "entry", "entries").text,
              size_at(status, "memory_bytes").text);
}

static void print_running(const cJSON *status) {
    const cJSON *running = cJSON_GetObjectItem(status, "running");
    int count = cJSON_GetArraySize(running);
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
    struct phrase phrase;
    const struct passwd *user = getpwuid((uid_t)number_at(object, "user"));
    if (user)
        snprintf(phrase.text, sizeof phrase.text, "%s", user->pw_name);
    else
        snprintf(phrase.text, sizeof phrase.text, "user %.0f", number_at(object, "user"));
    return phrase;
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

int command_status(int argc, char **argv) {
    bool as_json = false;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            fputs(usage, stdout);
            return EXIT_DONE;
        }
        if (strcmp(argv[i], "--json") != 0)
            return report_usage("status", "%s is not an option", argv[i]);
        as_json = true;
    }
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    options.flags = KCACHE_CONNECT_NO_START;
    options.timeout_ms = TIMEOUT_MS;
    kcache_client *client = NULL;
    char *json = NULL;
    bool has_failed = kcache_connect(&options, &client) || kcache_status(client, &json);
    kcache_disconnect(client);
    if (has_failed)
        return report_error(kcache_last_error(), as_json);

    if (as_json) {
        puts(json);
    } else {
        cJSON *status = cJSON_Parse(json);
        print_setup(status);
        print_use(status);
        print_running(status);
        print_executors(status);
        cJSON_Delete(status);
    }
    free(json);
    return EXIT_DONE;
}
