/* The store's tables, which docs/store.md describes, and the steps from each format to the next. */
#pragma once

#include "daemon/store/database.h"

enum { STORE_FORMAT = 2 };

/* 0 for an empty file. A newer one than this release's is noted as a problem. */
int64_t schema_format(struct database *database);

/* Creates the tables or migrates them, all or nothing. Leaves a newer format untouched, and fails.
 */
bool schema_bring_up_to_date(struct database *database);

/* Lets a file of an older format, which cannot be written, be read as one of this. */
bool schema_disguise(struct database *database, int64_t format);

/* Counts `totals` and `shares` anew, in the caller's transaction. */
bool schema_recount(struct database *database);
