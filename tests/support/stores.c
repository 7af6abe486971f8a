#include "tests/support/stores.h"

#include <dirent.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/stat.h>

#include "proto/worker.h"

struct opened {
    struct store_context store;
    struct store_file file;
    atomic_bool is_stopping;
};

void test_store_close(struct store_context *store) {
    if (store->file)
        store_file_free(store->file);
    store->file = NULL;
}

static void release_store(void *store) {
    test_store_close(store);
    free(store);
}

struct store_context *test_store_open(uint64_t max_bytes, uint64_t user_bytes) {
    struct opened *opened = must_alloc(sizeof *opened);
    require(sodium_init() >= 0);
    store_file_init(&opened->file, scratch_path("cache"), true);
    opened->store = (struct store_context){.file = &opened->file,
                                           .database = &opened->file.database,
                                           .bounds = {max_bytes, user_bytes},
                                           .is_stopping = &opened->is_stopping};
    at_end(release_store, opened);
    store_file_refresh(&opened->file);
    return &opened->store;
}

struct entry *made_up_entry(uint64_t number, size_t size, uint64_t compile_us) {
    SCOPED_BUFFER(cubin);
    SCOPED_BUFFER(request);
    SCOPED_BUFFER(body);
    char name[32];
    uint64_t seed = number * 2 + 1;
    snprintf(name, sizeof name, "%ju.cu", (uintmax_t)number);
    while (cubin.size < size)
        buffer_append(&cubin,
                      span_of(&(uint32_t){random_below(&seed, UINT32_MAX)}, sizeof(uint32_t)));
    wire_encode(&request, &job_schema,
                &(struct job_message){.name = span_text(name), .flags = size});
    wire_encode(&body, &module_body_schema,
                &(struct module_body){.arch = span_text("sm_90"), .cubin = buffer_span(&cubin)});
    struct entry *entry =
        entry_new(ENTRY_MODULE, buffer_span(&request), span_text(""), buffer_span(&body));
    entry->key = fast_hash_of(entry->request);
    entry->id = entry_id_of(digest_of(entry->request), entry->manifest);
    entry->compile_us = compile_us;
    entry->created_us = clock_us(CLOCK_REALTIME);
    return entry;
}

struct entry_id must_write(struct store_context *store, uid_t user, uint64_t number, size_t size,
                           uint64_t compile_us) {
    struct entry *entry = made_up_entry(number, size, compile_us);
    struct entry_id id = entry->id;
    write_entry(store, entry, user);
    entry_unref(entry);
    assert_string_equal(buffer_text(&store->database->problem), "");
    assert_string_equal(buffer_text(&store->file->degraded_reason), "");
    return id;
}

static void close_database(void *database) {
    sqlite3_close(database);
}

sqlite3 *sql_open(void) {
    sqlite3 *database = NULL;
    assert_int_equal(sqlite3_open("cache/store.db", &database), SQLITE_OK);
    sqlite3_busy_timeout(database, 10000);
    return at_end(close_database, database);
}

void sql_run(sqlite3 *database, const char *sql) {
    if (sqlite3_exec(database, sql, NULL, NULL, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(database));
}

int64_t sql_number(sqlite3 *database, const char *sql) {
    sqlite3_stmt *statement = NULL;
    sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    if (sqlite3_step(statement) != SQLITE_ROW)
        fail_msg("%s: %s", sql, sqlite3_errmsg(database));
    int64_t number = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    return number;
}

uint64_t cache_folder_bytes(void) {
    DIR *folder = opendir("cache");
    uint64_t bytes = 0;
    struct stat status;
    if (!folder)
        return 0;
    for (const struct dirent *item; (item = readdir(folder));) {
        if (fstatat(dirfd(folder), item->d_name, &status, 0) == 0 && S_ISREG(status.st_mode))
            bytes += (uint64_t)status.st_size;
    }
    closedir(folder);
    return bytes;
}
