/* The state of every daemon that this user can see. Starts no per-user daemon. */
#pragma once

#include "client/cli/shared/output.h"

enum { STATUS_TIMEOUT_MS = 30 * 1000 };

struct daemon_report {
    char *socket;
    char *json; /* as it came; NULL if the daemon did not answer */
    cJSON *status;
    kcache_error *error; /* why not */
};

struct daemon_reports {
    struct daemon_report *items; /* the first is the one that this shell's compiles would go to */
    size_t count;
};

/* Leaves out the first if no socket was found for it. */
#define for_each_report(report, reports)                                                           \
    for (const struct daemon_report *(report) =                                                    \
             (reports)->items + !span_text((reports)->items->socket).size;                         \
         (report) < (reports)->items + (reports)->count; (report)++)

/* Returns why the first does not answer, or NULL. Free them in any case. */
const kcache_error *daemon_reports_gather(struct daemon_reports *reports);
void daemon_reports_free(struct daemon_reports *reports);

/* Adds the path of each GPU service's socket to the list. */
void list_service_sockets(struct buffer *paths);

/* NULL if the daemon does not answer. */
cJSON *fetch_status(kcache_client *client);
