#include "daemon/store/schema.h"

#include <stdio.h>

#define SIZE_OF(row) "(SELECT size FROM entries WHERE serial = " row ".serial)"

/* Step N takes a file from format N to N + 1, and never changes once released. Triggers keep the
 * sums right, even under an older daemon that opened the file before the migration. */
// clang-format off
static const char *const steps[STORE_FORMAT] = {
    /* The blobs have their own table, so that counting a hit does not rewrite them. */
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
    "CREATE TRIGGER count_insert AFTER INSERT ON entries BEGIN"
    "  UPDATE totals SET entries = entries + 1, bytes = bytes + NEW.size; END;"
    "CREATE TRIGGER count_delete AFTER DELETE ON entries BEGIN"
    "  UPDATE totals SET entries = entries - 1, bytes = bytes - OLD.size; END;",

    "ALTER TABLE entries ADD COLUMN arch BLOB;"
    "ALTER TABLE entries ADD COLUMN kernel BLOB;"
    "ALTER TABLE entries ADD COLUMN kernel_count INTEGER;"
    "CREATE TABLE pins (serial INTEGER NOT NULL, uid INTEGER NOT NULL, PRIMARY KEY (serial, uid),"
    "  FOREIGN KEY (serial, uid) REFERENCES holders ON DELETE CASCADE) WITHOUT ROWID;"
    "CREATE TABLE shares (uid INTEGER PRIMARY KEY, entries INTEGER NOT NULL,"
    "  bytes INTEGER NOT NULL, pinned_bytes INTEGER NOT NULL);"
    /* A cascade would delete the holders after the entry, whose size count_release needs. */
    "CREATE TRIGGER release_first BEFORE DELETE ON entries BEGIN"
    "  DELETE FROM holders WHERE serial = OLD.serial; END;"
    "CREATE TRIGGER count_hold AFTER INSERT ON holders BEGIN"
    "  INSERT INTO shares VALUES (NEW.uid, 1, " SIZE_OF("NEW") ", 0) ON CONFLICT (uid)"
    "  DO UPDATE SET entries = entries + 1, bytes = bytes + excluded.bytes; END;"
    "CREATE TRIGGER count_release AFTER DELETE ON holders BEGIN"
    "  UPDATE shares SET entries = entries - 1, bytes = bytes - " SIZE_OF("OLD")
    "  WHERE uid = OLD.uid; END;"
    "CREATE TRIGGER count_pin AFTER INSERT ON pins BEGIN"
    "  UPDATE shares SET pinned_bytes = pinned_bytes + " SIZE_OF("NEW")
    "  WHERE uid = NEW.uid; END;"
    "CREATE TRIGGER count_unpin AFTER DELETE ON pins BEGIN"
    "  UPDATE shares SET pinned_bytes = pinned_bytes - " SIZE_OF("OLD")
    "  WHERE uid = OLD.uid; END;",
};
// clang-format on

int64_t schema_format(struct database *database) {
    int64_t format = (int64_t)database_number(database, "PRAGMA user_version", NULL);
    if (format > STORE_FORMAT)
        database_fail(database,
                      "it has format %lld, from a newer kcache, and is left untouched; upgrade "
                      "kcache or " ADVICE_CACHE_DIR,
                      (long long)format);
    return format;
}

bool schema_recount(struct database *database) {
    return database_execute(
        database, "DELETE FROM totals;"
                  "INSERT INTO totals SELECT count(*), ifnull(sum(size), 0) FROM entries;"
                  "DELETE FROM shares;"
                  "INSERT INTO shares SELECT holders.uid, count(*), sum(size), sum(size * "
                  "(pins.uid IS NOT NULL))"
                  "  FROM holders JOIN entries USING (serial) LEFT JOIN pins USING (serial, uid)"
                  "  GROUP BY holders.uid;");
}

bool schema_emulate_current(struct database *database, int64_t format) {
    return format == STORE_FORMAT ||
           database_execute(
               database,
               "CREATE TEMP VIEW entries AS SELECT *, NULL AS arch, NULL AS kernel,"
               "  NULL AS kernel_count FROM main.entries;"
               "CREATE TEMP VIEW pins AS SELECT * FROM holders WHERE 0;"
               "CREATE TEMP VIEW shares AS SELECT uid, count(*) AS entries, sum(size) AS bytes,"
               "  0 AS pinned_bytes FROM holders JOIN entries USING (serial) GROUP BY uid;");
}

static bool take_steps(struct database *database) {
    char set_format[64];
    int64_t format = schema_format(database);
    snprintf(set_format, sizeof set_format, "PRAGMA user_version = %d", STORE_FORMAT);
    database->is_corrupt |= format < 0;
    bool is_ok = database->problem.size == 0 && !database->is_corrupt;
    for (; is_ok && format < STORE_FORMAT; format++)
        is_ok = database_execute(database, steps[format]);
    return is_ok && schema_recount(database) && database_execute(database, set_format);
}

bool schema_bring_up_to_date(struct database *database) {
    int64_t format = schema_format(database);
    if (database->problem.size > 0 || format == STORE_FORMAT)
        return database->problem.size == 0;
    /* An incremental vacuum returns free pages to the disk in steps small enough for the WAL. */
    return database_execute(database,
                            "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL") &&
           database_end(database, database_begin(database) && take_steps(database));
}
