#include "client/cli/shared/daemons.h"

#include <glob.h>
#include <stdlib.h>

#include "client/cli/shared/format.h"
#include "client/lib/base/error.h"
#include "proto/locations.h"
#include "proto/wire.h"

enum { OTHERS_TIMEOUT_MS = 5000 };

static void list_matches(const char *pattern, struct buffer *paths) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        wire_list_add(paths, span_text(found.gl_pathv[i]));
    globfree(&found);
}

void list_service_sockets(struct buffer *paths) {
    for (size_t folder = 0; folder < SERVICE_FOLDERS; folder++) {
        SCOPED_BUFFER(pattern);
        if (service_socket_pattern(folder, &pattern))
            list_matches(buffer_text(&pattern), paths);
    }
}

/* Those that shells with another GPU or toolkit have started too. */
static void list_own_sockets(struct buffer *paths) {
    SCOPED_BUFFER(pattern);
    if (user_socket_path(&pattern, false) < 0)
        return;
    const char *path = buffer_text(&pattern);
    pattern.size = (size_t)(strrchr(path, '/') - path);
    buffer_append_text(&pattern, "/*.sock");
    list_matches(buffer_text(&pattern), paths);
}

/* NULL: wherever a compile would go. */
static struct daemon_report ask(const char *socket) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    options.socket_path = socket;
    options.flags = KCACHE_CONNECT_NO_START;
    options.timeout_ms = socket ? OTHERS_TIMEOUT_MS : STATUS_TIMEOUT_MS;
    kcache_client *client = NULL;
    struct daemon_report report = {0};
    if (kcache_connect(&options, &client) || kcache_status(client, &report.json))
        report.error = error_copy(kcache_last_error());
    else
        report.status = cJSON_Parse(report.json);
    kcache_disconnect(client);
    const char *given = socket ? socket : environment_value("KCACHE_SOCKET");
    report.socket = strdup(text_at(report.status, "socket", given ? given : ""));
    return report;
}

static void report_free(struct daemon_report *report) {
    free(report->socket);
    free(report->json);
    cJSON_Delete(report->status);
    kcache_error_free(report->error);
}

static bool is_known(const struct daemon_reports *reports, const char *socket) {
    for (size_t i = 0; i < reports->count; i++) {
        if (span_equal(span_text(reports->items[i].socket), span_text(socket)))
            return true;
    }
    return false;
}

static void add_others(struct daemon_reports *reports, struct span sockets, bool are_services) {
    wire_for_each (socket, sockets) {
        if (is_known(reports, socket.data))
            continue;
        struct daemon_report report = ask(socket.data);
        /* A per-user daemon that was killed leaves its socket, and is no loss. */
        if (is_known(reports, report.socket) || (report.error && !are_services)) {
            report_free(&report);
        } else {
            reports->items[reports->count++] = report;
        }
    }
}

const kcache_error *daemon_reports_gather(struct daemon_reports *reports) {
    SCOPED_BUFFER(services);
    SCOPED_BUFFER(own);
    if (!environment_value("KCACHE_SOCKET")) {
        list_service_sockets(&services);
        list_own_sockets(&own);
    }
    size_t most = 1 + wire_list_count(buffer_span(&services)) + wire_list_count(buffer_span(&own));
    *reports = (struct daemon_reports){.items = calloc(most, sizeof *reports->items)};
    if (!reports->items)
        return error_no_memory();
    reports->items[reports->count++] = ask(NULL);
    add_others(reports, buffer_span(&services), true);
    add_others(reports, buffer_span(&own), false);
    return reports->items[0].error;
}

void daemon_reports_free(struct daemon_reports *reports) {
    for (size_t i = 0; i < reports->count; i++)
        report_free(&reports->items[i]);
    free(reports->items);
}

cJSON *fetch_status(kcache_client *client) {
    char *json = NULL;
    cJSON *status = kcache_status(client, &json) ? NULL : cJSON_Parse(json);
    free(json);
    return status;
}
