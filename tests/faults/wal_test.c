/* The store's WAL: SQLite's race, an index that is cut short, and writes that fail. */
#include <errno.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "tests/support/manage.h"
#include "tests/support/stores.h"

static struct store_context *open_written_store(void) {
    struct store_context *store = test_store_open(1 << 30, NO_USER_BOUND);
    must_write(store, geteuid(), 1, 1000, 1);
    return store;
}

/* Returns how many frames have been copied since the last reset. */
static int checkpoint(sqlite3 *connection, int mode) {
    int copied = -1;
    sqlite3_busy_timeout(connection, 0);
    sql_number(connection, "PRAGMA user_version"); /* this opens the WAL */
    sqlite3_wal_checkpoint_v2(connection, "main", mode, NULL, &copied);
    return copied;
}

TEST(a_daemon_copies_no_frame_while_another_connection_could_reset_the_wal) {
    struct store_context *store = open_written_store();
    sqlite3 *writer = sql_open();
    sql_run(writer, "BEGIN IMMEDIATE");
    assert_int_equal(checkpoint(store->database->handle, SQLITE_CHECKPOINT_PASSIVE), 0);
    assert_int_equal(checkpoint(store->database->handle, SQLITE_CHECKPOINT_TRUNCATE), 0);
    assert_true(checkpoint(sql_open(), SQLITE_CHECKPOINT_PASSIVE) > 0);
    sql_run(writer, "ROLLBACK");
    checkpoint(store->database->handle, SQLITE_CHECKPOINT_TRUNCATE);
    assert_int_equal(file_size("cache/store.db-wal"), 0);
}

static void set_checkpoint_lock(sqlite3 *connection, int action) {
    enum { CHECKPOINT_LOCK = 1 };
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    require(file);
    assert_int_equal(
        file->pMethods->xShmLock(file, CHECKPOINT_LOCK, 1, action | SQLITE_SHM_EXCLUSIVE),
        SQLITE_OK);
}

/* The WAL's header counts its resets. */
static int resets(void) {
    enum { LOW_BYTE_OF_COUNT = 15 };
    return read_bytes("cache/store.db-wal").data[LOW_BYTE_OF_COUNT];
}

TEST(a_daemon_does_not_reset_the_wal_while_another_connection_starts_a_checkpoint) {
    struct store_context *store = open_written_store();
    sqlite3 *other = sql_open();
    assert_true(checkpoint(other, SQLITE_CHECKPOINT_PASSIVE) > 0);
    int before = resets();
    set_checkpoint_lock(other, SQLITE_SHM_LOCK);
    must_write(store, geteuid(), 2, 1000, 1);
    assert_int_equal(resets(), before);
    set_checkpoint_lock(other, SQLITE_SHM_UNLOCK);
    checkpoint(other, SQLITE_CHECKPOINT_PASSIVE);
    must_write(store, geteuid(), 3, 1000, 1);
    assert_int_equal(resets(), before + 1);
}

TEST(a_long_wal_is_still_played_in_and_reused) {
    struct store_context *store = open_written_store();
    for (uint64_t number = 2; number < 14; number++)
        must_write(store, geteuid(), number, 1 << 20, 1);
    assert_in_range(file_size("cache/store.db-wal"), 1, 6 << 20);
}

TEST(daemons_outlive_a_truncated_index_and_lose_nothing) {
    const char *const *flags = WORDS("--memory-cache", "0");
    struct daemon *daemons[] = {daemon_start("a", flags), daemon_start("b", flags)};
    const off_t sizes[] = {0, 3, 4096, 20000};
    for (int i = 0; i < (int)COUNT_OF(sizes); i++) {
        must_compile(daemons[0]->client, numbered(i));
        KCACHE("list"); /* this flushes the unsaved hits */
        assert_int_equal(truncate("cache/store.db-shm", sizes[i]), 0);
        /* The last time, a daemon that has just started is the first to see it. */
        struct daemon *first = i == 3 ? daemon_start("c", flags) : daemons[i % 2];
        assert_origin(must_compile(first->client, numbered(i)), "disk");
        expect(run(WORDS("env", text("KCACHE_SOCKET=%s", first->socket), built("kcache"), "list")),
               0);
    }
    assert_int_equal(json_number(KCACHE_JSON("verify"), "entries"), COUNT_OF(sizes));
    assert_int_equal(status_count(daemons[1], "ruined_stores"), 0);
    assert_int_equal(truncate("cache/store.db-shm", 0), 0); /* before they stop */
}

static int write_error;

static ssize_t fail_to_write(int fd, const void *bytes, size_t size, off_t offset) {
    (void)fd, (void)bytes, (void)size, (void)offset;
    errno = write_error;
    return -1;
}

static const char *problem_after(int error) {
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    struct store_context *store = open_written_store();
    struct entry *entry = made_up_entry(2, 1000, 1);
    write_error = error;
    /* SQLite uses one of the two, as it was built. */
    for (const char *const *call = WORDS("pwrite", "pwrite64"); *call; call++)
        system->xSetSystemCall(system, *call, (sqlite3_syscall_ptr)fail_to_write);
    write_entry(store, entry, geteuid());
    system->xSetSystemCall(system, NULL, NULL);
    entry_unref(entry);
    return buffer_text(&store->database->problem);
}

TEST(a_commit_that_fails_names_its_cause) {
    assert_contains(problem_after(EDQUOT), "the disk quota is full; free some space");
    assert_contains(problem_after(EFBIG), "raise ulimit -f");
    assert_contains(problem_after(EIO), "(Input/output error); check the disk");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_daemon_copies_no_frame_while_another_connection_could_reset_the_wal),
        SCRATCH_TEST(a_daemon_does_not_reset_the_wal_while_another_connection_starts_a_checkpoint),
        SCRATCH_TEST(a_long_wal_is_still_played_in_and_reused),
        SCRATCH_TEST(daemons_outlive_a_truncated_index_and_lose_nothing),
        SCRATCH_TEST(a_commit_that_fails_names_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
