/* What kcache warm does about a fleet's remote, which it fills as it does the store. */
#pragma once

#include "client/cli/shared/output.h"

/* Whether the daemon of this status (or NULL) has a remote that it may write to. */
bool uploads_are_possible(const cJSON *status);

/* Until at most `left` of the uploads that wait now are left, or the remote is down. */
void uploads_await(kcache_client *client, double left);

/* A sentence if some have not been uploaded between the two, or NULL. It lasts as `after` does. */
const char *uploads_problem(const cJSON *before, const cJSON *after);
