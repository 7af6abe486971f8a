/* What a host does to the cache folder of a running daemon costs a compile at most. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "tests/support/manage.h"
#include "tests/support/stores.h"
#include "util/file_systems.h"

static void unmount(void *path) {
    umount2(path, MNT_DETACH);
}

/* Mounts are this process's and its children's alone. */
static void prepare_mount(void) {
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        skip();
    assert_int_equal(mkdir("cache", 0700), 0);
    at_end(unmount, (void *)scratch_path("cache"));
}

static void mount_small_disk(void) {
    prepare_mount();
    assert_int_equal(mount("tmpfs", "cache", "tmpfs", 0, "size=2m"), 0);
}

static void fill_disk(void) {
    static const char block[4096];
    CLEANUP(fd_close) int fd = open("cache/filler", O_WRONLY | O_CREAT, 0600);
    while (write(fd, block, sizeof block) > 0) {
    }
}

static const char *store_problem_of(const struct daemon *daemon) {
    const char *problem =
        cJSON_GetStringValue(cJSON_GetObjectItem(status_of(daemon->client), "store_problem"));
    return problem ? problem : "";
}

static bool stores_again(const struct daemon *daemon) {
    static int number = 1000;
    must_compile(daemon->client, numbered(number++));
    return !*store_problem_of(daemon);
}

TEST(a_disk_that_fills_stops_only_the_storing) {
    mount_small_disk();
    struct daemon *daemon = daemon_start("a", WORDS("--memory-cache", "0"));
    must_compile(daemon->client, numbered(1));
    fill_disk();
    assert_origin(must_compile(daemon->client, numbered(2)), "compiled");
    assert_origin(must_compile(daemon->client, numbered(1)), "disk");
    assert_contains(expect(KCACHE("status"), 0),
                    "is not keeping entries: the disk is full; free some space");
    assert_contains(expect(KCACHE("doctor"), 1), "Cure: free some space");
    unlink("cache/filler");
    assert_string_equal(store_problem_of(daemon), "");
    assert_true(stores_again(daemon));
    assert_int_equal(json_number(KCACHE_JSON("verify"), "entries"), 2);
}

TEST(a_store_that_outgrows_its_disk_evicts_and_can_still_be_cleared) {
    mount_small_disk();
    struct store_context *store = test_store_open(5ULL << 30, NO_USER_BOUND);
    for (uint64_t number = 0; number < 100; number++) {
        space_measure_disk(store);
        must_write(store, geteuid(), number, 60 << 10, 1);
    }
    test_store_close(store);
    struct daemon *daemon = daemon_start("a", WORDS("--memory-cache", "0"));
    for (int i = 0; i < 4; i++) {
        SCOPED_BUFFER(numbers);
        for (uint64_t seed = (uint64_t)i + 1; numbers.size < 50000;)
            buffer_printf(&numbers, "%u,", random_below(&seed, UINT32_MAX));
        kcache_request request =
            request_for(text("__device__ unsigned noise[] = {%s};", buffer_text(&numbers)), NULL);
        must_compile(daemon->client, request);
        assert_origin(must_compile(daemon->client, request), "disk");
    }
    assert_in_range(status_count(daemon, "entries"), 15, 32);
    expect(KCACHE("clear"), 0);
}

TEST(a_program_that_keeps_the_disk_nearly_full_does_not_drain_the_store) {
    mount_small_disk();
    assert_int_equal(mount(NULL, "cache", NULL, MS_REMOUNT, "size=8m"), 0);
    struct store_context *store = test_store_open(5ULL << 30, NO_USER_BOUND);
    for (uint64_t number = 0; number < 12; number++)
        must_write(store, geteuid(), number, 60 << 10, 1);
    test_store_close(store);
    struct daemon *daemon = daemon_start("a", NULL);
    for (int i = 0; i < 12; i++) {
        unlink("cache/filler");
        fill_disk();
        assert_int_equal(truncate("cache/filler", (off_t)file_size("cache/filler") - (150 << 10)),
                         0);
        must_compile(daemon->client, numbered(i));
    }
    assert_in_range(status_count(daemon, "bytes"), 9 * 60 << 10, 13 * 60 << 10);
}

TEST(a_wal_that_was_deleted_is_still_played_in_at_the_exit) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    assert_int_equal(unlink("cache/store.db-wal"), 0);
    daemon_stop(daemon);
    assert_origin(must_compile(daemon_start("a", NULL)->client, numbered(1)), "disk");
}

/* Were each to wait for the lock in its turn, the client's time-out would come first. */
TEST(writes_do_not_each_wait_for_a_program_that_keeps_the_store_locked) {
    enum { COMPILES = 24 };
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request requests[COMPILES];
    kcache_module *modules[COMPILES];
    for (int i = 0; i < COMPILES; i++)
        requests[i] = numbered(i);
    must_compile(daemon->client, numbered(COMPILES));
    sqlite3 *other = sql_open();
    sql_run(other, "BEGIN IMMEDIATE");
    assert_ok(kcache_compile_many(client_for(daemon->socket, (COMPILES - 1) * BUSY_TIMEOUT_MS),
                                  requests, COMPILES, modules, NULL));
    for (int i = 0; i < COMPILES; i++)
        kcache_module_free(modules[i]);
    assert_contains(expect(KCACHE("doctor"), 1), "Cure: end that");

    /* Later, a short wait is worth it again. */
    sleep(2);
    struct process *clearing = process_start(WORDS(built("kcache"), "clear"));
    usleep(300 * 1000);
    sql_run(other, "ROLLBACK");
    expect(process_wait(clearing), 0);
    assert_true(stores_again(daemon));
}

TEST(a_cache_folder_that_is_unsafe_or_no_folder_is_named_with_its_cure) {
    assert_true(mkdir("cache", 0) == 0 && chmod("cache", 0777) == 0);
    struct daemon *daemon = daemon_start("a", NULL);
    assert_contains(expect(KCACHE("doctor"), 0), "Cure: give it to the daemon's user");
    assert_contains(read_bytes(daemon->process->err_path).data, "other users can write");
    assert_int_equal(chmod("cache", 0755), 0);
    assert_lacks(expect(KCACHE("status"), 0), "Warning");
    write_text("file", "");
    write_text("blocked/store.db/x", "");
    for (const char *const *folder = WORDS("file", "blocked"); *folder; folder++)
        assert_contains(store_problem_of(daemon_start(*folder, WORDS("--cache-dir", *folder))),
                        "choose another --cache-dir");
}

TEST(a_disk_that_is_full_at_the_start_is_read_and_then_taken_up) {
    mount_small_disk();
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    daemon_stop(daemon);
    fill_disk();
    daemon = daemon_start("a", NULL);
    assert_origin(must_compile(daemon->client, numbered(1)), "disk");
    assert_origin(must_compile(daemon->client, numbered(2)), "compiled");
    assert_contains(store_problem_of(daemon), "the disk is full");
    unlink("cache/filler");
    WAIT_UNTIL(stores_again(daemon));
    assert_int_equal(status_count(daemon, "ruined_stores"), 0);
}

TEST(a_read_only_store_serves_hits_whatever_its_format) {
    mount_small_disk();
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    daemon_stop(daemon);
    write_bytes("cache/old/store.db", read_bytes(case_path("../stores/0.1.db")));
    assert_int_equal(mount(NULL, "cache", NULL, MS_REMOUNT | MS_RDONLY, NULL), 0);

    daemon = daemon_start("a", NULL);
    assert_origin(must_compile(daemon->client, numbered(1)), "disk");
    assert_origin(must_compile(daemon->client, numbered(2)), "compiled");
    assert_origin(must_compile(daemon->client, numbered(2)), "memory");
    assert_contains(store_problem_of(daemon), "the disk is read-only");
    assert_contains(expect(KCACHE("clear"), 1), "the disk is read-only");
    daemon_stop(daemon);

    daemon = daemon_start("a", WORDS("--cache-dir", "cache/old"));
    assert_string_equal(names_in(KCACHE_JSON("list", "--sort", "name")), "globals.cu saxpy.cu ");
    assert_int_equal(status_count(daemon, "entries"), 2);
    assert_contains(expect(KCACHE("inspect", "c0cf39fd2076802155cbc0a28015cfb4"), 0),
                    "kernel saxpy");
}

TEST(what_a_killed_daemon_left_in_the_wal_is_read_from_a_read_only_disk) {
    mount_small_disk();
    struct daemon *daemon = daemon_start("a", NULL);
    must_compile(daemon->client, numbered(1));
    daemon_kill(daemon);
    WAIT_UNTIL(mount(NULL, "cache", NULL, MS_REMOUNT | MS_RDONLY, NULL) == 0);
    assert_origin(must_compile(daemon_start("a", NULL)->client, numbered(1)), "disk");
}

TEST(a_folder_on_a_network_file_system_gets_a_warning) {
    prepare_mount();
    assert_int_equal(mkdir("behind", 0700), 0);
    if (access("/dev/fuse", W_OK) < 0 || run(WORDS("bindfs", "--version"))->status != 0)
        skip();
    process_start(WORDS("bindfs", "-f", "--no-allow-other", "behind", "cache"));
    WAIT_UNTIL(network_file_system_of("cache"));
    struct daemon *daemon = daemon_start("a", NULL);
    assert_contains(expect(KCACHE("status"), 0), "Warning    the cache folder is on FUSE");
    assert_contains(expect(KCACHE("doctor"), 0), "Cure: choose a local disk");
    assert_contains(read_bytes(daemon->process->err_path).data, "the cache folder is on FUSE");
    daemon_stop(daemon);
    assert_true(cJSON_IsNull(cJSON_GetObjectItem(
        status_of(daemon_start("a", WORDS("--cache-dir", "behind"))->client), "store_warning")));
}

static void assert_they_start_afresh_and_share(struct daemon *const daemons[2], int number) {
    assert_origin(must_compile(daemons[0]->client, numbered(number)), "compiled");
    assert_origin(must_compile(daemons[1]->client, numbered(number)), "disk");
    assert_origin(must_compile(daemons[1]->client, numbered(0)), "compiled");
    assert_origin(must_compile(daemons[0]->client, numbered(0)), "disk");
    assert_int_equal(json_number(KCACHE_JSON("verify"), "entries"), 2);
    assert_string_equal(store_problem_of(daemons[1]), "");
}

TEST(the_store_may_be_deleted_under_its_daemons) {
    struct daemon *const daemons[] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    int number = 1;
    assert_they_start_afresh_and_share(daemons, number);
    for (const char *const *deed =
             WORDS("rm -r cache", "rm cache/store.db", "rm cache/*", "mv cache old");
         *deed; deed++) {
        KCACHE("list"); /* no hit is left to be written */
        run(WORDS("env", text("KCACHE_SOCKET=%s", daemons[1]->socket), built("kcache"), "list"));
        assert_int_equal(run(WORDS("sh", "-c", *deed))->status, 0);
        assert_they_start_afresh_and_share(daemons, ++number);
    }
    assert_int_equal(run(WORDS("rm", "-r", "cache"))->status, 0);
    assert_origin(must_compile(daemons[0]->client, numbered(number)), "compiled");
}

TEST(a_store_without_its_wal_or_index_is_set_aside_once) {
    struct daemon *const daemons[] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    int ruins = 0;
    for (const char *const *part = WORDS("cache/store.db-wal", "cache/store.db-shm"); *part;
         part++) {
        must_compile(daemons[0]->client, numbered(100 + ruins));
        KCACHE("list"); /* no hit is left to be written */
        run(WORDS("env", text("KCACHE_SOCKET=%s", daemons[1]->socket), built("kcache"), "list"));
        assert_int_equal(unlink(*part), 0);
        assert_int_equal(status_count(daemons[0], "ruined_stores"), ++ruins);
        assert_they_start_afresh_and_share(daemons, ruins);
        assert_int_equal(status_count(daemons[1], "ruined_stores"), ruins);
    }
}

TEST(a_store_that_is_ruined_under_its_daemons_is_set_aside_once) {
    struct daemon *const daemons[] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    assert_they_start_afresh_and_share(daemons, 1);
    sql_run(sql_open(), "PRAGMA wal_checkpoint(TRUNCATE)");
    run(WORDS("sh", "-c",
              "yes ruin | dd of=cache/store.db bs=4k count=64 iflag=fullblock conv=notrunc"));
    assert_origin(must_compile(daemons[0]->client, numbered(2)), "compiled");
    WAIT_UNTIL(stores_again(daemons[1]) && status_count(daemons[0], "ruined_stores") > 0);
    assert_origin(must_compile(daemons[0]->client, numbered(3)), "compiled");
    assert_origin(must_compile(daemons[1]->client, numbered(3)), "disk");
    assert_int_equal(status_count(daemons[1], "ruined_stores"), 1);
    assert_contains(run(WORDS("sh", "-c", "cat cache/store.db.ruined-*[0-9]"))->out,
                    "ruin\nruin\n");
    assert_contains(expect(KCACHE("doctor"), 0), "then delete");
}

TEST(a_store_that_a_newer_daemon_migrates_is_not_written_again) {
    struct daemon *daemon = daemon_start("a", NULL);
    sqlite3 *newer = sql_open();
    sql_run(newer, "ALTER TABLE entries RENAME TO later; PRAGMA user_version = 99");
    assert_origin(must_compile(daemon->client, numbered(1)), "compiled");
    assert_contains(store_problem_of(daemon), "format 99, from a newer kcache");
    assert_int_equal(sql_number(newer, "SELECT count(*) FROM later"), 0);
    assert_int_not_equal(run(WORDS("sh", "-c", "ls cache/*ruined*"))->status, 0);
}

TEST(the_daemons_files_stay_within_max_size) {
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 50; number++)
        must_write(store, geteuid(), number, 20 << 10, 1);
    test_store_close(store);
    struct daemon *daemon = daemon_start("a", WORDS("--max-size", "300K", "--memory-cache", "0"));
    for (int i = 0; i < 8; i++) {
        must_compile(daemon->client, numbered(i));
        assert_origin(must_compile(daemon->client, numbered(0)), "disk");
        assert_in_range(cache_folder_bytes(), 1, 300 << 10);
    }
    expect(KCACHE("list"), 0);
    assert_int_equal(status_count(daemon, "disk_bytes") + sizeof(uint64_t), cache_folder_bytes());
}

TEST(a_max_size_too_small_for_a_store_makes_none) {
    struct daemon *daemon = daemon_start("a", WORDS("--max-size", "6K"));
    assert_origin(must_compile(daemon->client, numbered(1)), "compiled");
    assert_origin(must_compile(daemon->client, numbered(1)), "memory");
    assert_contains(store_problem_of(daemon), "raise --max-size to 256K");
    assert_in_range(cache_folder_bytes(), 0, 6 << 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_disk_that_fills_stops_only_the_storing),
        SCRATCH_TEST(a_store_that_outgrows_its_disk_evicts_and_can_still_be_cleared),
        SCRATCH_TEST(a_program_that_keeps_the_disk_nearly_full_does_not_drain_the_store),
        SCRATCH_TEST(a_wal_that_was_deleted_is_still_played_in_at_the_exit),
        SCRATCH_TEST(writes_do_not_each_wait_for_a_program_that_keeps_the_store_locked),
        SCRATCH_TEST(a_cache_folder_that_is_unsafe_or_no_folder_is_named_with_its_cure),
        SCRATCH_TEST(a_store_without_its_wal_or_index_is_set_aside_once),
        SCRATCH_TEST(a_disk_that_is_full_at_the_start_is_read_and_then_taken_up),
        SCRATCH_TEST(a_read_only_store_serves_hits_whatever_its_format),
        SCRATCH_TEST(what_a_killed_daemon_left_in_the_wal_is_read_from_a_read_only_disk),
        SCRATCH_TEST(a_folder_on_a_network_file_system_gets_a_warning),
        SCRATCH_TEST(the_store_may_be_deleted_under_its_daemons),
        SCRATCH_TEST(a_store_that_is_ruined_under_its_daemons_is_set_aside_once),
        SCRATCH_TEST(a_store_that_a_newer_daemon_migrates_is_not_written_again),
        SCRATCH_TEST(the_daemons_files_stay_within_max_size),
        SCRATCH_TEST(a_max_size_too_small_for_a_store_makes_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
