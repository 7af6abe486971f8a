#include "daemon/store/records.h"

#include <zstd.h>

#include "proto/compiler.h"
#include "proto/io.h"
#include "proto/limits.h"
#include "proto/text.h"

enum { COMPRESSION_LEVEL = 3, MOST_ENTRIES_PER_REQUEST = 64 };

/* The three blobs of an entry, in the order of their columns. */
struct parts {
    struct buffer manifest, request, body;
};

static void parts_free(struct parts *parts) {
    buffer_free(&parts->manifest);
    buffer_free(&parts->request);
    buffer_free(&parts->body);
}

static bool compress(struct span plain, struct buffer *packed) {
    size_t bound = ZSTD_compressBound(plain.size);
    char *out = buffer_reserve(packed, bound);
    size_t size = out ? ZSTD_compress(out, bound, plain.data, plain.size, COMPRESSION_LEVEL) : 0;
    packed->size = ZSTD_isError(size) ? 0 : size;
    return packed->size > 0;
}

static bool decompress(struct span packed, struct buffer *plain) {
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    char *out = size <= LIMIT_REPLY_BYTES ? buffer_reserve(plain, size) : NULL;
    if (!out || ZSTD_decompress(out, size, packed.data, packed.size) != size)
        return false;
    plain->size = size;
    return true;
}

/* With the id in it, a row that turns up under another id fails too. */
static struct key checksum_of(const struct entry_id *id, struct span manifest, struct span request,
                              struct span body) {
    return key_extend(key_extend(key_extend(key_of(BYTES_OF(*id)), manifest), request), body);
}

/* Both queries for entries start with these columns. */
#define ENTRY_COLUMNS "serial, id, key, compile_us, created_us, manifest"
enum { SERIAL, ID, KEY, COMPILE_US, CREATED_US, MANIFEST, REQUEST, BODY, CHECKSUM };

static void fill_in(struct entry *entry, const struct rows *row, const struct entry_id *id) {
    struct span key = rows_blob(row, KEY);
    entry->id = *id;
    if (key.size == sizeof entry->key.bytes)
        memcpy(entry->key.bytes, key.data, key.size);
    entry->compile_us = (uint64_t)rows_number(row, COMPILE_US);
    entry->created_us = (uint64_t)rows_number(row, CREATED_US);
    SCOPED_ROWS(holders) = database_query(row->database, "SELECT uid FROM holders WHERE serial = ?",
                                          &SQL_NUMBER(rows_number(row, SERIAL)));
    while (rows_next(&holders))
        entry_add_holder(entry, (uid_t)rows_number(&holders, 0));
}

struct entry *records_load(struct database *database, const struct entry_id *id,
                           struct buffer *damaged_ids) {
    SCOPED_ROWS(row) = database_query(database,
                                      "SELECT " ENTRY_COLUMNS ", request, body, checksum"
                                      " FROM entries JOIN contents USING (serial) WHERE id = ?",
                                      &SQL_BLOB(BYTES_OF(*id)));
    if (!rows_next(&row))
        return NULL;
    struct span manifest = rows_blob(&row, MANIFEST), request = rows_blob(&row, REQUEST),
                body = rows_blob(&row, BODY);
    struct key checksum = checksum_of(id, manifest, request, body);
    CLEANUP(parts_free) struct parts plain = {0};
    if (!span_equal(rows_blob(&row, CHECKSUM), BYTES_OF(checksum)) ||
        !decompress(manifest, &plain.manifest) || !decompress(request, &plain.request) ||
        !decompress(body, &plain.body)) {
        buffer_append(damaged_ids, BYTES_OF(*id));
        return NULL;
    }
    struct entry *entry = entry_new(ENTRY_MODULE, buffer_span(&plain.request),
                                    buffer_span(&plain.manifest), buffer_span(&plain.body));
    fill_in(entry, &row, id);
    return entry;
}

static struct entry *read_candidate(const struct rows *row, const struct entry_id *id,
                                    struct digest request_digest, struct buffer *damaged_ids) {
    SCOPED_BUFFER(manifest);
    bool is_intact = decompress(rows_blob(row, MANIFEST), &manifest);
    struct entry_id expected = entry_id_of(request_digest, buffer_span(&manifest));
    if (!is_intact || !span_equal(BYTES_OF(expected), BYTES_OF(*id))) {
        buffer_append(damaged_ids, BYTES_OF(*id));
        return NULL;
    }
    if (manifest.size == 0)
        return records_load(row->database, id, damaged_ids);
    struct span none = span_of("", 0);
    struct entry *stub = entry_new(ENTRY_STUB, none, buffer_span(&manifest), none);
    fill_in(stub, row, id);
    return stub;
}

void records_find(struct database *database, struct key key, struct span request,
                  struct span skipped_ids, struct entries *found, struct buffer *damaged_ids) {
    struct digest digest = digest_of(request);
    struct sql_value values[] = {SQL_BLOB(BYTES_OF(key)), SQL_BLOB(BYTES_OF(digest))};
    SCOPED_ROWS(rows) =
        database_query(database,
                       "SELECT " ENTRY_COLUMNS " FROM entries JOIN contents USING (serial)"
                       " WHERE key = ? AND request_digest = ? ORDER BY used_us DESC",
                       values);
    while (rows_next(&rows)) {
        struct entry_id id;
        if (rows_blob(&rows, ID).size != sizeof id.bytes)
            continue;
        memcpy(id.bytes, rows_blob(&rows, ID).data, sizeof id.bytes);
        struct entry *entry = entry_ids_contain(skipped_ids, &id)
                                  ? NULL
                                  : read_candidate(&rows, &id, digest, damaged_ids);
        if (entry)
            entries_push(found, entry);
    }
}

void records_list_requests(struct database *database, uid_t user, struct span name,
                           struct buffer *requests) {
#define HELD_REQUESTS(condition)                                                                   \
    "SELECT request FROM entries CROSS JOIN holders USING (serial) CROSS JOIN contents"            \
    " USING (serial) WHERE uid = ? " condition " ORDER BY used_us DESC LIMIT 100"
    static const char *const queries[] = {HELD_REQUESTS("AND name = ?"), HELD_REQUESTS("")};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        SCOPED_ROWS(rows) = database_query(database, queries[i],
                                           (struct sql_value[]){SQL_NUMBER(user), SQL_BLOB(name)});
        while (requests->size < LIMIT_REQUEST_BYTES && rows_next(&rows)) {
            SCOPED_BUFFER(request);
            if (decompress(rows_blob(&rows, 0), &request))
                wire_list_add(requests, buffer_span(&request));
        }
    }
}

struct store_totals records_totals(struct database *database) {
    SCOPED_ROWS(row) = database_query(database, "SELECT entries, bytes FROM totals", NULL);
    if (!rows_next(&row))
        return (struct store_totals){0};
    return (struct store_totals){(uint64_t)rows_number(&row, 0), (uint64_t)rows_number(&row, 1)};
}

static bool begin(struct database *database) {
    return database_run(database, "BEGIN IMMEDIATE", NULL);
}

static void end(struct database *database, bool is_whole) {
    if (!(is_whole && database_run(database, "COMMIT", NULL)) &&
        !sqlite3_get_autocommit(database->handle))
        database_run(database, "ROLLBACK", NULL);
}

static bool drop(struct database *database, struct span id) {
    return database_run(database, "DELETE FROM entries WHERE id = ?", &SQL_BLOB(id));
}

static bool add_holder(struct database *database, const struct entry_id *id, uid_t user) {
    return database_run(database,
                        "INSERT OR IGNORE INTO holders (serial, uid)"
                        " SELECT serial, ? FROM entries WHERE id = ?",
                        (struct sql_value[]){SQL_NUMBER(user), SQL_BLOB(BYTES_OF(*id))});
}

static bool make_room(struct database *database, struct digest request_digest, struct key key,
                      uint64_t bytes_kept) {
    /* Every miss checks all the entries of its request, so their number is bounded too. */
    bool is_whole = database_run(
        database,
        "DELETE FROM entries WHERE serial IN (SELECT serial FROM entries"
        " WHERE key = ? AND request_digest = ? ORDER BY used_us DESC LIMIT -1 OFFSET ?)",
        (struct sql_value[]){SQL_BLOB(BYTES_OF(key)), SQL_BLOB(BYTES_OF(request_digest)),
                             SQL_NUMBER(MOST_ENTRIES_PER_REQUEST - 1)});
    while (is_whole && records_totals(database).bytes > bytes_kept) {
        is_whole = database_run(database,
                                "DELETE FROM entries WHERE serial ="
                                " (SELECT serial FROM entries ORDER BY used_us LIMIT 1)",
                                NULL);
        if (sqlite3_changes(database->handle) == 0)
            break;
    }
    return is_whole;
}

static bool insert(struct database *database, const struct entry *entry,
                   struct digest request_digest, const struct parts *packed, uint64_t size) {
    struct job_message job;
    wire_decode(entry->request, &job_schema, &job);
    struct span manifest = buffer_span(&packed->manifest), request = buffer_span(&packed->request),
                body = buffer_span(&packed->body);
    struct key checksum = checksum_of(&entry->id, manifest, request, body);
    return database_run(database,
                        "INSERT INTO entries (id, key, request_digest, name, size, compile_us,"
                        " created_us, used_us, hits) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7, 0)",
                        (struct sql_value[]){SQL_BLOB(BYTES_OF(entry->id)),
                                             SQL_BLOB(BYTES_OF(entry->key)),
                                             SQL_BLOB(BYTES_OF(request_digest)), SQL_BLOB(job.name),
                                             SQL_NUMBER(size), SQL_NUMBER(entry->compile_us),
                                             SQL_NUMBER(entry->created_us)}) &&
           database_run(database,
                        "INSERT INTO contents (serial, checksum, manifest, request, body)"
                        " VALUES (last_insert_rowid(), ?, ?, ?, ?)",
                        (struct sql_value[]){SQL_BLOB(BYTES_OF(checksum)), SQL_BLOB(manifest),
                                             SQL_BLOB(request), SQL_BLOB(body)});
}

static bool is_stored_intact(struct database *database, const struct entry_id *id) {
    SCOPED_BUFFER(damaged);
    struct entry *stored = records_load(database, id, &damaged);
    entry_unref(stored);
    return stored != NULL;
}

void records_put(struct database *database, const struct entry *entry, uid_t holder,
                 uint64_t max_bytes) {
    CLEANUP(parts_free) struct parts packed = {0};
    if (!compress(entry->manifest, &packed.manifest) ||
        !compress(entry->request, &packed.request) || !compress(entry->body, &packed.body)) {
        buffer_append_text(&database->problem, "no memory to compress an entry");
        return;
    }
    uint64_t size = packed.manifest.size + packed.request.size + packed.body.size;
    if (size > max_bytes) {
        buffer_append_text(&database->problem, "an entry of ");
        text_append_size(&database->problem, size);
        buffer_append_text(&database->problem, " is larger than --max-size");
        return;
    }
    struct digest digest = digest_of(entry->request);
    end(database, begin(database) &&
                      (is_stored_intact(database, &entry->id) ||
                       (drop(database, BYTES_OF(entry->id)) &&
                        make_room(database, digest, entry->key, max_bytes - size) &&
                        insert(database, entry, digest, &packed, size))) &&
                      add_holder(database, &entry->id, holder));
}

void records_drop(struct database *database, struct span ids) {
    for (size_t at = 0; at < ids.size; at += MODULE_ID_BYTES)
        drop(database, span_of(ids.data + at, MODULE_ID_BYTES));
}

void records_note_uses(struct database *database, struct span uses) {
    uint64_t now = clock_us(CLOCK_REALTIME);
    bool is_whole = begin(database);
    for (size_t at = 0; is_whole && at < uses.size; at += sizeof(struct entry_use)) {
        const struct entry_use *use = (const struct entry_use *)(uses.data + at);
        if (use->hits == 0)
            is_whole = add_holder(database, &use->id, use->user);
        else
            is_whole = database_run(database,
                                    "UPDATE entries SET hits = hits + ?, used_us = ? WHERE id = ?",
                                    (struct sql_value[]){SQL_NUMBER(use->hits), SQL_NUMBER(now),
                                                         SQL_BLOB(BYTES_OF(use->id))});
    }
    end(database, is_whole);
}
