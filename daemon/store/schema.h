/* The store's tables, which docs/store.md describes, and the steps from each format to the next. */
#pragma once

#include "daemon/store/database.h"

enum { STORE_FORMAT = 2 };

/* Returns 0 for an empty file. A format newer than STORE_FORMAT also sets the problem. */
int64_t schema_format(struct database *database);

/* Creates or migrates the tables in one transaction. Fails on a newer format, leaving it as is. */
bool schema_bring_up_to_date(struct database *database);

/* Adds temporary views, so that a read-only file of an older format reads like a current one. */
bool schema_emulate_current(struct database *database, int64_t format);

/* Recomputes the tables `totals` and `shares`, in the caller's transaction. */
bool schema_recount(struct database *database);
