#pragma once

#include "daemon/server/connection.h"
#include "daemon/server/json.h"

/* The part of the status that concerns launches. Of other users, the asker sees only totals. */
void status_add_executors(cJSON *root, const struct connection *asker);
