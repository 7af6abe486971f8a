/* Collects the status of every daemon that this user can see, without starting any. */
#pragma once

#include "client/cli/shared/format.h"
#include "util/vector.h"

enum { STATUS_TIMEOUT_MS = 30 * 1000 };

struct daemon_report {
    char *socket;  /* empty if no socket was found */
    char *json;    /* the status as the daemon sent it, or NULL if `error` is set */
    cJSON *status; /* the same, parsed */
    kcache_error *error;
};

/* The first report is always there, and is of the daemon that this shell's compiles would go to. */
typedef VECTOR(struct daemon_report) daemon_reports;

/* Skips the first report if it has no socket. */
#define for_each_report(report, reports)                                                           \
    for (const struct daemon_report *(report) = (reports)->items + !*(reports)->items->socket;     \
         (report) < (reports)->items + (reports)->count; (report)++)

void daemon_reports_gather(daemon_reports *reports);
void daemon_reports_free(daemon_reports *reports);

/* Adds the path of each GPU service's socket to a wire list. */
void list_service_sockets(struct buffer *paths);

/* Describes the counters in the "remote" object of a status. */
struct phrase remote_counts_phrase(const cJSON *remote);
