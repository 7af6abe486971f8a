#include "daemon/store/catalog.h"

#include <endian.h>
#include <unistd.h>

#include "daemon/store/records.h"
#include "util/io.h"
#include "util/text.h"

/* The first value of each statement is the user. */
#define IS_HELD                                                                                    \
    "(?1 < 0 OR EXISTS (SELECT 1 FROM holders WHERE serial = entries.serial AND uid = ?1))"
#define IS_PINNED "EXISTS (SELECT 1 FROM pins WHERE serial = entries.serial AND ?1 IN (-1, uid))"
/* A module of format 1 has no kernel count either, but it also has no arch. */
#define IS_ERROR "(kernel_count IS NULL AND arch IS NOT NULL)"
#define SERIAL_OF_ID "(SELECT serial FROM entries WHERE id = ?2)"
#define USER_AND_ID SQL_VALUES(SQL_NUMBER(user), SQL_BLOB(BYTES_OF(*id)))

struct share catalog_share(struct database *database, int64_t user) {
    SCOPED_ROWS(row) = database_query(
        database,
        user == EVERY_USER
            ? "SELECT entries, bytes, (SELECT sum(pinned_bytes) FROM shares) FROM totals"
            : "SELECT entries, bytes, pinned_bytes FROM shares WHERE uid = ?1",
        &SQL_NUMBER(user));
    if (!rows_next(&row))
        return (struct share){0};
    return (struct share){(uint64_t)rows_number(&row, 0), (uint64_t)rows_number(&row, 1),
                          (uint64_t)rows_number(&row, 2)};
}

int64_t catalog_largest_holder(struct database *database, uint64_t bytes) {
    SCOPED_ROWS(row) = database_query(database,
                                      "SELECT uid FROM shares WHERE uid NOT IN (0, ?1) AND bytes > "
                                      "max(?2, pinned_bytes) ORDER BY bytes DESC",
                                      SQL_VALUES(SQL_NUMBER(geteuid()), SQL_NUMBER(bytes)));
    return rows_next(&row) ? rows_number(&row, 0) : EVERY_USER;
}

uint64_t catalog_expendable_bytes(struct database *database, int64_t user, uint64_t unused_us) {
    return (uint64_t)database_number(
        database,
        "SELECT sum(size) FROM entries WHERE NOT EXISTS (SELECT 1 FROM pins WHERE serial = "
        "entries.serial) AND (used_us < ?2 OR NOT EXISTS (SELECT 1 FROM holders WHERE serial = "
        "entries.serial AND uid != ?1))",
        SQL_VALUES(SQL_NUMBER(user), SQL_NUMBER(clock_us(CLOCK_REALTIME) - unused_us)));
}

static size_t take_chosen(struct database *database, const char *sql,
                          const struct sql_value *values, struct buffer *chosen) {
    SCOPED_ROWS(rows) = database_query(database, sql, values);
    size_t before = chosen_count(chosen);
    while (rows_next(&rows)) {
        struct chosen one = {.size = (uint64_t)rows_number(&rows, 1)};
        if (rows_blob(&rows, 0).size != sizeof one.id.bytes)
            continue;
        memcpy(one.id.bytes, rows_blob(&rows, 0).data, sizeof one.id.bytes);
        buffer_append(chosen, span_of(&one, sizeof one));
    }
    must_span(chosen);
    return chosen_count(chosen) - before;
}

void catalog_choose(struct database *database, int64_t user, const struct manage_message *filter,
                    struct buffer *chosen) {
#define MATCHES(column) "CAST(" column " AS TEXT) GLOB CAST(?4 AS TEXT)"
#define CHOOSE(order)                                                                              \
    "SELECT id, size FROM entries NOT INDEXED WHERE " IS_HELD " AND (?3 = 0 OR used_us < ?2 - ?3)" \
    " AND (length(?4) = 0 OR " MATCHES("name") " OR " MATCHES(                                     \
        "kernel") ")"                                                                              \
                  " AND (?7 = 0 OR used_us >= ?2 - ?7)"                                            \
                  " AND (NOT ?8 OR " IS_ERROR ")"                                                  \
                  " AND NOT (?5 AND " IS_PINNED ") ORDER BY " order ", serial DESC LIMIT ?6"
    /* Compile errors are evicted first. Otherwise an entry that took twice as long for each of its
     * bytes may lie unused for twice as long. */
    static const char *const queries[ENTRY_ORDERS] = {
        [ORDER_USED] = CHOOSE("used_us DESC"),
        [ORDER_CREATED] = CHOOSE("created_us DESC"),
        [ORDER_SIZE] = CHOOSE("size DESC"),
        [ORDER_HITS] = CHOOSE("hits DESC"),
        [ORDER_SAVED] = CHOOSE("1.0 * hits * compile_us DESC"),
        [ORDER_NAME] = CHOOSE("name"),
        [ORDER_EVICTION] =
            CHOOSE(IS_ERROR " DESC, (abs(?2 - used_us) + 1.0) * size / (abs(compile_us) + 1) DESC"),
    };
    take_chosen(database, queries[filter->order],
                SQL_VALUES(SQL_NUMBER(user), SQL_NUMBER(clock_us(CLOCK_REALTIME)),
                           SQL_NUMBER(filter->unused_us),
                           SQL_BLOB(filter->name.data ? filter->name : span_text("")),
                           SQL_NUMBER(filter->flags & MANAGE_SPARE_PINNED),
                           SQL_NUMBER(filter->limit ? filter->limit : UINT64_MAX),
                           SQL_NUMBER(filter->used_within_us),
                           SQL_NUMBER(filter->flags & MANAGE_ERRORS_ONLY)),
                chosen);
}

static bool complete_id(struct span digits, char filler, struct entry_id *id) {
    char text[2 * MODULE_ID_BYTES + 1] = "";
    if (digits.size == 0 || digits.size >= sizeof text)
        return false;
    memset(text, filler, sizeof text - 1);
    memcpy(text, digits.data, digits.size);
    return text_parse_hex(text, id->bytes, sizeof id->bytes);
}

size_t catalog_choose_by_id(struct database *database, int64_t user, struct span digits,
                            struct buffer *chosen) {
    struct entry_id first, last;
    if (!complete_id(digits, '0', &first) || !complete_id(digits, 'f', &last))
        return 0;
    return take_chosen(
        database, "SELECT id, size FROM entries WHERE id BETWEEN ?2 AND ?3 AND " IS_HELD " LIMIT 2",
        SQL_VALUES(SQL_NUMBER(user), SQL_BLOB(BYTES_OF(first)), SQL_BLOB(BYTES_OF(last))), chosen);
}

void catalog_choose_surplus(struct database *database, uid_t user, const struct entry *entry,
                            struct digest request_digest, size_t kept, struct buffer *chosen) {
    take_chosen(database,
                "SELECT id, size FROM entries WHERE key = ?2 AND request_digest = ?3 AND " IS_HELD
                " AND " IS_ERROR " = ?5 AND NOT " IS_PINNED
                " ORDER BY used_us DESC LIMIT -1 OFFSET ?4",
                SQL_VALUES(SQL_NUMBER(user), SQL_BLOB(BYTES_OF(entry->key)),
                           SQL_BLOB(BYTES_OF(request_digest)), SQL_NUMBER(kept),
                           SQL_NUMBER(entry->kind == ENTRY_COMPILE_ERROR)),
                chosen);
}

static void list_holders(struct database *database, int64_t user, const struct entry_id *id,
                         struct buffer *users) {
    SCOPED_ROWS(rows) = database_query(
        database, "SELECT uid FROM holders WHERE serial = " SERIAL_OF_ID " AND ?1 IN (-1, uid)",
        USER_AND_ID);
    while (rows_next(&rows))
        buffer_append(users, span_of(&(uint32_t){htole32((uint32_t)rows_number(&rows, 0))},
                                     sizeof(uint32_t)));
}

void catalog_describe(struct database *database, int64_t user, const struct entry_id *id,
                      struct buffer *list) {
    enum {
        NAME,
        ARCH,
        KERNEL,
        KERNEL_COUNT,
        SIZE,
        HITS,
        COMPILE_US,
        CREATED_US,
        USED_US,
        PINNED,
        LACKS_LABEL,
        FAILED
    };
    SCOPED_BUFFER(users);
    SCOPED_BUFFER(body);
    SCOPED_ROWS(row) = database_query(
        database,
        "SELECT name, arch, kernel, kernel_count, size, hits, compile_us, created_us,"
        " used_us, " IS_PINNED ", arch IS NULL, " IS_ERROR " FROM entries WHERE id = ?2",
        USER_AND_ID);
    if (!rows_next(&row))
        return;
    struct label label = {rows_blob(&row, ARCH), rows_blob(&row, KERNEL),
                          (uint64_t)rows_number(&row, KERNEL_COUNT)};
    if (rows_number(&row, LACKS_LABEL) && records_read_body(database, id, &body)) /* of format 1 */
        label = label_of(buffer_span(&body));
    list_holders(database, user, id, &users);
    wire_list_add_message(
        list, &entry_record_schema,
        &(struct entry_record){.id = BYTES_OF(*id),
                               .name = rows_blob(&row, NAME),
                               .arch = label.arch,
                               .kernel = label.kernel,
                               .kernel_count = label.kernel_count,
                               .size = (uint64_t)rows_number(&row, SIZE),
                               .hits = (uint64_t)rows_number(&row, HITS),
                               .compile_us = (uint64_t)rows_number(&row, COMPILE_US),
                               .created_us = (uint64_t)rows_number(&row, CREATED_US),
                               .used_us = (uint64_t)rows_number(&row, USED_US),
                               .is_pinned = (uint64_t)rows_number(&row, PINNED),
                               .is_error = (uint64_t)rows_number(&row, FAILED),
                               .users = buffer_span(&users)});
}

bool catalog_hold(struct database *database, uid_t user, const struct entry_id *id) {
    return database_run(database,
                        "INSERT INTO holders (serial, uid) SELECT serial, ?1 FROM entries WHERE id "
                        "= ?2 AND NOT " IS_HELD,
                        USER_AND_ID);
}

bool catalog_release(struct database *database, int64_t user, const struct entry_id *id) {
    return database_run(database,
                        "DELETE FROM holders WHERE serial = " SERIAL_OF_ID " AND ?1 IN (-1, uid)",
                        USER_AND_ID) &&
           database_run(database,
                        "DELETE FROM entries WHERE id = ?2 AND NOT EXISTS (SELECT 1 FROM holders "
                        "WHERE serial = entries.serial)",
                        USER_AND_ID);
}

bool catalog_count_hits(struct database *database, const struct entry_id *id, uint64_t hits) {
    return database_run(database, "UPDATE entries SET hits = hits + ?, used_us = ? WHERE id = ?",
                        SQL_VALUES(SQL_NUMBER(hits), SQL_NUMBER(clock_us(CLOCK_REALTIME)),
                                   SQL_BLOB(BYTES_OF(*id))));
}

bool catalog_is_pinned(struct database *database, int64_t user, const struct entry_id *id) {
    return database_number(database, "SELECT " IS_PINNED " FROM entries WHERE id = ?2",
                           USER_AND_ID);
}

bool catalog_pin(struct database *database, uid_t user, const struct entry_id *id) {
    return catalog_hold(database, user, id) &&
           database_run(database,
                        "INSERT INTO pins (serial, uid) SELECT serial, ?1 FROM entries WHERE id = "
                        "?2 AND NOT " IS_PINNED,
                        USER_AND_ID);
}

bool catalog_unpin(struct database *database, int64_t user, const struct entry_id *id) {
    return database_run(database,
                        "DELETE FROM pins WHERE serial = " SERIAL_OF_ID " AND ?1 IN (-1, uid)",
                        USER_AND_ID);
}
