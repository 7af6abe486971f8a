#include "daemon/store/database.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/base/log.h"
#include "proto/io.h"

#define FORMAT_VERSION 1
#define AS_TEXT(number) #number
#define SET_VERSION(number) "PRAGMA user_version = " AS_TEXT(number) ";"

enum { BUSY_TIMEOUT_MS = 5000, FOLDER_LOCK_TRIES = 1000 };

/* docs/store.md describes this. Blobs stand apart, so that counting a hit rewrites none. */
static const char create_schema[] =
    "PRAGMA auto_vacuum = FULL;"
    "PRAGMA journal_mode = WAL;"
    "BEGIN IMMEDIATE;"
    "CREATE TABLE entries (serial INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE,"
    "  key BLOB NOT NULL, request_digest BLOB NOT NULL, name BLOB NOT NULL,"
    "  size INTEGER NOT NULL, compile_us INTEGER NOT NULL, created_us INTEGER NOT NULL,"
    "  used_us INTEGER NOT NULL, hits INTEGER NOT NULL);"
    "CREATE INDEX entries_by_key ON entries (key);"
    "CREATE INDEX entries_by_name ON entries (name, used_us);"
    "CREATE INDEX entries_by_use ON entries (used_us);"
    "CREATE TABLE contents (serial INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE,"
    "  checksum BLOB NOT NULL, manifest BLOB NOT NULL, request BLOB NOT NULL, body BLOB NOT NULL);"
    "CREATE TABLE holders (serial INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,"
    "  uid INTEGER NOT NULL, PRIMARY KEY (serial, uid)) WITHOUT ROWID;"
    "CREATE TABLE totals (entries INTEGER NOT NULL, bytes INTEGER NOT NULL);"
    "INSERT INTO totals VALUES (0, 0);"
    "CREATE TRIGGER count_insert AFTER INSERT ON entries BEGIN"
    "  UPDATE totals SET entries = entries + 1, bytes = bytes + NEW.size; END;"
    "CREATE TRIGGER count_delete AFTER DELETE ON entries BEGIN"
    "  UPDATE totals SET entries = entries - 1, bytes = bytes - OLD.size; END;" SET_VERSION(
        FORMAT_VERSION) "COMMIT;";

/* In WAL mode NORMAL survives any process's death; a power cut costs the last few entries. */
static const char configure[] = "PRAGMA synchronous = NORMAL;"
                                "PRAGMA foreign_keys = ON;"
                                "PRAGMA journal_size_limit = 8388608;"
                                "PRAGMA cache_size = -1024;";

static bool note_failure(struct database *database) {
    if (database->problem.size == 0)
        buffer_append_text(&database->problem, sqlite3_errmsg(database->handle));
    return false;
}

static bool execute(struct database *database, const char *script) {
    return sqlite3_exec(database->handle, script, NULL, NULL, NULL) == SQLITE_OK ||
           note_failure(database);
}

static int64_t read_format_version(struct database *database) {
    SCOPED_ROWS(rows) = database_query(database, "PRAGMA user_version", NULL);
    return rows_next(&rows) ? rows_number(&rows, 0) : -1;
}

static bool open_file(struct database *database, const char *path) {
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &database->handle, flags, NULL) != SQLITE_OK)
        return note_failure(database);
    sqlite3_busy_timeout(database->handle, BUSY_TIMEOUT_MS);
    int64_t version = read_format_version(database);
    if (version > FORMAT_VERSION) {
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        buffer_printf(&database->problem,
                      "it has format %lld, from a newer kcache, and is left untouched; upgrade "
                      "kcache or choose another --cache-dir",
                      (long long)version);
        return false;
    }
    return version >= 0 && (version > 0 || execute(database, create_schema)) &&
           execute(database, configure);
}

static void set_aside(const char *path) {
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    long long now = (long long)time(NULL);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *from = must_format("%s%s", path, suffixes[i]);
        char *to = must_format("%s.ruined-%lld%s", path, now, suffixes[i]);
        if (rename(from, to) == 0 && i == 0)
            log_line(LOG_ERR, "the store was ruined; it is set aside as %s", to);
        free(from);
        free(to);
    }
}

/* Daemons that start together must not create, or set aside, one file twice. */
static int lock_folder(const char *directory) {
    int folder = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0;
         i < FOLDER_LOCK_TRIES && flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        usleep(BUSY_TIMEOUT_MS * 1000 / FOLDER_LOCK_TRIES);
    return folder;
}

bool database_open(struct database *database, const char *directory) {
    CLEANUP(fd_close) int folder = lock_folder(directory);
    SCOPED_BUFFER(path);
    buffer_printf(&path, "%s/store.db", directory);
    if (open_file(database, buffer_text(&path)))
        return true;
    int code = sqlite3_errcode(database->handle);
    if (code != SQLITE_NOTADB && code != SQLITE_CORRUPT)
        return false;
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    database_close(database);
    set_aside(buffer_text(&path));
    return open_file(database, buffer_text(&path));
}

void database_close(struct database *database) {
    for (size_t i = 0; i < MOST_STATEMENTS; i++)
        sqlite3_finalize(database->prepared[i].statement);
    sqlite3_close(database->handle);
    buffer_free(&database->problem);
    *database = (struct database){0};
}

static sqlite3_stmt *prepare(struct database *database, const char *sql) {
    size_t i = 0;
    while (database->prepared[i].sql && database->prepared[i].sql != sql) {
        if (++i == MOST_STATEMENTS)
            abort();
    }
    database->prepared[i].sql = sql;
    sqlite3_stmt **statement = &database->prepared[i].statement;
    if (!*statement && sqlite3_prepare_v3(database->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                          statement, NULL) != SQLITE_OK)
        note_failure(database);
    return *statement;
}

struct rows database_query(struct database *database, const char *sql,
                           const struct sql_value *values) {
    struct rows rows = {database, prepare(database, sql)};
    for (int i = 0; values && i < sqlite3_bind_parameter_count(rows.statement); i++) {
        struct span blob = values[i].blob;
        if (blob.data)
            sqlite3_bind_blob64(rows.statement, i + 1, blob.data, blob.size, SQLITE_STATIC);
        else
            sqlite3_bind_int64(rows.statement, i + 1, values[i].number);
    }
    return rows;
}

bool database_run(struct database *database, const char *sql, const struct sql_value *values) {
    SCOPED_ROWS(rows) = database_query(database, sql, values);
    return rows.statement &&
           (sqlite3_step(rows.statement) == SQLITE_DONE || note_failure(database));
}

bool rows_next(struct rows *rows) {
    int result = rows->statement ? sqlite3_step(rows->statement) : SQLITE_DONE;
    return result == SQLITE_ROW || (result != SQLITE_DONE && note_failure(rows->database));
}

struct span rows_blob(const struct rows *rows, int column) {
    const void *data = sqlite3_column_blob(rows->statement, column);
    return data ? span_of(data, (size_t)sqlite3_column_bytes(rows->statement, column))
                : span_of("", 0);
}

int64_t rows_number(const struct rows *rows, int column) {
    return sqlite3_column_int64(rows->statement, column);
}

void rows_close(struct rows *rows) {
    if (!rows->statement)
        return;
    sqlite3_reset(rows->statement);
    sqlite3_clear_bindings(rows->statement);
}
