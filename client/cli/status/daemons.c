#include "client/cli/status/daemons.h"

#include <glob.h>
#include <stdlib.h>

#include "client/lib/manage/manage.h"
#include "proto/locations.h"
#include "proto/user_daemon.h"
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

/* Lists all of this user's own daemons: a shell with another GPU or toolkit starts its own. */
static void list_own_sockets(struct buffer *paths) {
    SCOPED_BUFFER(pattern);
    if (user_socket_path(&pattern, false) < 0)
        return;
    const char *path = buffer_text(&pattern);
    pattern.size = (size_t)(strrchr(path, '/') - path);
    buffer_append_text(&pattern, "/*.sock");
    list_matches(buffer_text(&pattern), paths);
}

/* A NULL `socket` means the daemon that a compile would go to. */
static struct daemon_report fetch_report(const char *socket) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    options.socket_path = socket;
    options.flags = KCACHE_CONNECT_NO_START;
    options.timeout_ms = socket ? OTHERS_TIMEOUT_MS : STATUS_TIMEOUT_MS;
    SCOPED_CLIENT(client);
    struct daemon_report report = {0};
    if (kcache_connect(&options, &client) || kcache_status(client, &report.json))
        report.error = manage_copy_last_error();
    else
        report.status = cJSON_Parse(report.json);
    const char *given = socket ? socket : environment_value("KCACHE_SOCKET");
    report.socket = strdup(text_at(report.status, "socket", given ? given : ""));
    require_memory(report.socket != NULL);
    return report;
}

static void report_free(struct daemon_report *report) {
    free(report->socket);
    free(report->json);
    cJSON_Delete(report->status);
    kcache_error_free(report->error);
}

static bool is_known(const daemon_reports *reports, const char *socket) {
    vector_for_each (report, reports) {
        if (strcmp(report->socket, socket) == 0)
            return true;
    }
    return false;
}

static void add_others(daemon_reports *reports, struct span sockets, bool are_services) {
    wire_for_each (socket, sockets) {
        if (is_known(reports, socket.data))
            continue;
        struct daemon_report report = fetch_report(socket.data);
        /* A per-user daemon that was killed leaves its socket behind, which is not a fault. */
        if (is_known(reports, report.socket) || (report.error && !are_services))
            report_free(&report);
        else
            require_memory(vector_push(reports, report));
    }
}

void daemon_reports_gather(daemon_reports *reports) {
    SCOPED_BUFFER(services);
    SCOPED_BUFFER(own);
    if (!environment_value("KCACHE_SOCKET")) {
        list_service_sockets(&services);
        list_own_sockets(&own);
    }
    require_memory(vector_push(reports, fetch_report(NULL)));
    add_others(reports, buffer_span(&services), true);
    add_others(reports, buffer_span(&own), false);
}

void daemon_reports_free(daemon_reports *reports) {
    vector_for_each (report, reports)
        report_free(report);
    vector_free(reports);
}

struct phrase remote_counts_phrase(const cJSON *remote) {
    return phrase_of("%.0f fetched, %.0f missed, %.0f rejected; %.0f uploaded, %.0f waiting to "
                     "upload, %.0f failed to upload; errors: %.0f, time-outs: %.0f",
                     number_at(remote, "hits"), number_at(remote, "misses"),
                     number_at(remote, "rejected"), number_at(remote, "uploads"),
                     number_at(remote, "pending_uploads"), number_at(remote, "failed_uploads"),
                     number_at(remote, "errors"), number_at(remote, "timeouts"));
}
