/* One connection to the store's SQLite file, for one thread at a time. */
#pragma once

#include <sqlite3.h>

#include "daemon/store/wal_guard.h"
#include "util/buffer.h"

#define ADVICE_CACHE_DIR "choose another --cache-dir or XDG_CACHE_HOME"

enum { MOST_STATEMENTS = 64, BUSY_TIMEOUT_MS = 5000 };

struct database {
    sqlite3 *handle; /* NULL while it is closed */
    const char *directory;
    struct wal_guard guard;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];
    struct buffer problem; /* the first failure since the owner emptied this */
    bool is_ruined;        /* a failure has shown that the file itself is damaged */
};

/* `flags` are sqlite3_open_v2's. Close it even if this fails. */
bool database_connect(struct database *database, const char *name, int flags);
/* SQLite silently opens for reading what it may not write to. */
bool database_check_writable(struct database *database);
/* Keeps `problem`. Unless `tidies`, no file is written to or deleted. */
void database_close(struct database *database, bool tidies);

/* Notes a failure of the caller's own, unless there is one already. Returns false. */
bool database_fail(struct database *database, const char *format, ...) PRINTF_LIKE(2);

struct sql_value {
    struct span blob; /* if its data is NULL, the value is `number` */
    int64_t number;
};

#define SQL_BLOB(bytes) ((struct sql_value){.blob = (bytes)})
#define SQL_NUMBER(value) ((struct sql_value){.number = (int64_t)(value)})
#define SQL_VALUES(...) ((const struct sql_value[]){__VA_ARGS__})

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
/* The first column of the first row; 0 if there is none. */
int64_t database_number(struct database *database, const char *sql, const struct sql_value *values);
/* Runs statements that need not be literals. */
bool database_execute(struct database *database, const char *script);

bool database_begin(struct database *database);
/* Commits if `is_whole`, and otherwise rolls back. True if it committed. */
bool database_end(struct database *database, bool is_whole);

/* False at the end, and on a failure, which is noted in the database's `problem`. */
bool rows_next(struct rows *rows);
struct span rows_blob(const struct rows *rows, int column);
int64_t rows_number(const struct rows *rows, int column);
void rows_close(struct rows *rows);
