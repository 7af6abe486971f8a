/* Whatever the daemon finds in its store costs a compile at most. */
#include <unistd.h>

#include "tests/support/manage.h"
#include "tests/support/reference.h"
#include "tests/support/stores.h"

TEST(no_hit_waits_for_a_write) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    daemon_stop(daemon);
    daemon = daemon_start("a", NULL);

    sqlite3 *writer = sql_open();
    sql_run(writer, "BEGIN IMMEDIATE");
    struct process *miss = start_compile(daemon->socket, case_path("saxpy.cu"));
    WAIT_UNTIL(askers_in_state(daemon, "storing") == 1);
    assert_origin(must_compile(daemon->client, numbered(1)), "disk");
    assert_origin(must_compile(daemon->client, numbered(1)), "memory");
    assert_int_equal(askers_in_state(daemon, "storing"), 1);
    sql_run(writer, "ROLLBACK");
    finish_compile(miss);
    assert_int_equal(status_count(daemon, "entries"), 2);
}

static void flip_a_byte(sqlite3 *database, const char *column) {
    sqlite3_blob *blob = NULL;
    char byte = 0;
    assert_int_equal(sqlite3_blob_open(database, "main", "contents", column, 1, 1, &blob),
                     SQLITE_OK);
    sqlite3_blob_read(blob, &byte, 1, sqlite3_blob_bytes(blob) - 3);
    byte ^= 1;
    assert_int_equal(sqlite3_blob_write(blob, &byte, 1, sqlite3_blob_bytes(blob) - 3), SQLITE_OK);
    sqlite3_blob_close(blob);
}

TEST(a_damaged_entry_is_compiled_again) {
    struct daemon *daemon = daemon_start("a", WORDS("--memory-cache", "0"));
    kcache_request request = request_for(case_text("header_gain.cu"), NULL);
    write_text("gain.h", "#define GAIN 3\n");
    must_compile(daemon->client, request);
    sqlite3 *database = sql_open();
    for (const char *const *column = WORDS("body", "manifest", "request", "checksum"); *column;
         column++) {
        flip_a_byte(database, *column);
        assert_origin(compile_like_nvrtc(daemon, request), "compiled");
        assert_origin(must_compile(daemon->client, request), "disk");
    }
    assert_int_equal(status_count(daemon, "entries"), 1);
}

TEST(a_ruined_store_is_set_aside) {
    write_text("cache/store.db", text("%4096s", "not a database"));
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    assert_int_equal(status_count(daemon, "entries"), 1);
    const char *kept = run(WORDS("sh", "-c", "cat cache/store.db.ruined-*"))->out;
    assert_contains(kept, "not a database");
}

TEST(a_newer_store_is_left_untouched) {
    daemon_stop(daemon_start("a", NULL));
    sql_run(sql_open(), "PRAGMA user_version = 99; PRAGMA wal_checkpoint(TRUNCATE)");
    struct span before = read_bytes("cache/store.db");
    struct daemon *daemon = daemon_start("a", NULL);
    assert_origin(must_compile(daemon->client, numbered(1)), "compiled");
    assert_contains(json_string(status_of(daemon->client), "store_problem"), "newer kcache");
    daemon_stop(daemon);
    assert_true(span_equal(read_bytes("cache/store.db"), before));
}

TEST(without_a_store_compiles_succeed_and_status_says_why) {
    write_text("file", "");
    struct daemon *daemon = daemon_start("a", WORDS("--cache-dir", "file/cache"));
    assert_origin(must_compile(daemon->client, numbered(1)), "compiled");
    assert_origin(must_compile(daemon->client, numbered(1)), "memory");
    assert_contains(json_string(status_of(daemon->client), "store_problem"), "Not a directory");
}

TEST(memory_stays_within_its_bound) {
    struct daemon *daemon = daemon_start("a", WORDS("--memory-cache", "20K"));
    for (int i = 0; i < 8; i++) {
        must_compile(daemon->client, numbered(i));
        assert_in_range(status_count(daemon, "memory_bytes"), 1, 20 << 10);
    }
    assert_origin(must_compile(daemon->client, numbered(7)), "memory");
    assert_origin(must_compile(daemon->client, numbered(0)), "disk");
}

TEST(a_users_text_stays_text_in_the_store) {
    struct daemon *daemon = daemon_start("a", WORDS("--memory-cache", "0"));
    kcache_request request = numbered(1);
    request.name = "'); DROP TABLE entries; --\xff.cu";
    must_compile(daemon->client, request);
    assert_origin(must_compile(daemon->client, request), "disk");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(no_hit_waits_for_a_write),
        SCRATCH_TEST(a_damaged_entry_is_compiled_again),
        SCRATCH_TEST(a_ruined_store_is_set_aside),
        SCRATCH_TEST(a_newer_store_is_left_untouched),
        SCRATCH_TEST(without_a_store_compiles_succeed_and_status_says_why),
        SCRATCH_TEST(memory_stays_within_its_bound),
        SCRATCH_TEST(a_users_text_stays_text_in_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
