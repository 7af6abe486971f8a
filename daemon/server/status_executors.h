#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/json.h"

/* Adds the status of executors and launches. An unprivileged user sees only totals of others. */
void status_add_executors(cJSON *root, const struct connection *asker);
