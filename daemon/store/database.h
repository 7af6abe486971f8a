/* One connection to the store's SQLite file, for one thread at a time. */
#pragma once

#include <sqlite3.h>

#include "proto/buffer.h"

enum { MOST_STATEMENTS = 32 };

struct database {
    sqlite3 *handle;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];
    struct buffer problem; /* the first failure since the owner emptied this */
};

/*
 * Opens the store in `directory`, creating it if need be. A ruined file is set aside; one from a
 * newer release is left untouched. False, with a sentence in `problem`, if it cannot be used.
 */
bool database_open(struct database *database, const char *directory);
void database_close(struct database *database);

struct sql_value {
    struct span blob; /* if its data is NULL, the value is `number` */
    int64_t number;
};

#define SQL_BLOB(bytes) ((struct sql_value){.blob = (bytes)})
#define SQL_NUMBER(value) ((struct sql_value){.number = (int64_t)(value)})

/* A running statement. Declare it with SCOPED_ROWS, so that it is reset and holds no snapshot. */
struct rows {
    struct database *database;
    sqlite3_stmt *statement;
};

#define SCOPED_ROWS(name) CLEANUP(rows_close) struct rows name

/* `sql` must be a literal: its address finds the prepared statement. `values` may be NULL. */
struct rows database_query(struct database *database, const char *sql,
                           const struct sql_value *values);
/* Runs a statement to its end. */
bool database_run(struct database *database, const char *sql, const struct sql_value *values);

/* False at the end, and on a failure, which is noted in the database's `problem`. */
bool rows_next(struct rows *rows);
struct span rows_blob(const struct rows *rows, int column);
int64_t rows_number(const struct rows *rows, int column);
void rows_close(struct rows *rows);
