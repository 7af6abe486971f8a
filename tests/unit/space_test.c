/* The store's bounds and its choice of what to evict. The tests hook SQLite's writes, to measure
 * the files after each write or to make a write fail. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/store/records.h"
#include "proto/worker.h"
#include "tests/support/stores.h"

enum { ALICE = 61001, BOB = 61002, MS = 1000 };

static uint64_t peak_bytes;
static long writes_until_failure;

static ssize_t watched_write(int fd, const void *bytes, size_t size, off64_t offset) {
    if (writes_until_failure > 0 && --writes_until_failure == 0) {
        errno = ENOSPC;
        return -1;
    }
    ssize_t count = pwrite64(fd, bytes, size, offset);
    uint64_t now =
        size > 64 ? cache_folder_bytes() : 0; /* a frame's header comes just before its page */
    peak_bytes = now > peak_bytes ? now : peak_bytes;
    return count;
}

static void stop_watching(void *system) {
    ((sqlite3_vfs *)system)->xSetSystemCall(system, NULL, NULL);
}

static void watch_writes(void) {
    sqlite3_vfs *system = sqlite3_vfs_find(NULL);
    peak_bytes = 0;
    writes_until_failure = 0;
    system->xSetSystemCall(system, "pwrite", (sqlite3_syscall_ptr)watched_write);
    system->xSetSystemCall(system, "pwrite64", (sqlite3_syscall_ptr)watched_write);
    at_end(stop_watching, system);
}

static bool has(struct store_context *store, struct entry_id id) {
    return records_examine(store->database, &id) == RECORD_INTACT;
}

static void assert_sound(struct store_context *store) {
    sqlite3 *database = store->database->handle;
    assert_true(sql_number(database, "SELECT integrity_check = 'ok' FROM pragma_integrity_check"));
    assert_true(sql_number(database, "SELECT (entries, bytes) = (SELECT count(*), "
                                     "ifnull(sum(size), 0) FROM entries) FROM totals"));
    assert_false(sql_number(
        database,
        "SELECT count(*) FROM shares WHERE (entries, bytes, pinned_bytes) !="
        " (SELECT count(*), total(size), total(size * ((serial, uid) IN (SELECT * FROM pins)))"
        "  FROM holders JOIN entries USING (serial) WHERE uid = shares.uid)"));
    assert_false(sql_number(
        database, "SELECT count(*) FROM entries WHERE serial NOT IN (SELECT serial FROM holders)"));
}

static void pin(struct store_context *store, uid_t user, struct entry_id id) {
    assert_true(database_end(store->database,
                             space_begin(store, 1) && catalog_pin(store->database, user, &id)));
}

static void note_hits_on_all(struct store_context *store, uid_t new_holder) {
    CLEANUP(vector_free) entry_selection all = {0};
    CLEANUP(vector_free) entry_uses uses = {0};
    catalog_select(store->database, EVERY_USER, &(struct manage_message){0}, &all);
    for (size_t i = 0; i < all.count; i++) {
        struct entry *entry =
            records_load(store->database, &all.items[i].id, &(damaged_entries){0});
        require(vector_push(&uses, (struct entry_use){entry, 1, new_holder, i % 2}));
    }
    write_uses(store, &uses);
    vector_for_each (use, &uses)
        entry_unref(use->entry);
}

TEST(no_write_takes_the_files_past_the_bound) {
    static const struct {
        uint64_t bound, largest, count, least_percent;
    } trials[] = {
        {256 << 10, 4 << 10, 100, 5}, {1 << 20, 200 << 10, 300, 50}, {12 << 20, 4 << 20, 900, 75}};
    uint64_t seed = 6;
    watch_writes();
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        struct store_context *stores[] = {test_store_open(trials[i].bound, NO_USER_BOUND),
                                          test_store_open(trials[i].bound, NO_USER_BOUND)};
        uint64_t most_stored = 0;
        for (uint64_t number = 0; number < trials[i].count; number++) {
            struct store_context *store = stores[random_below(&seed, 2)];
            size_t size = random_below(
                &seed,
                trials[i].largest / (number % 200 == 199 ? 1 : 1 + trials[i].largest / (30 << 10)));
            assert_true(has(
                store,
                must_write(store, size > trials[i].bound / 10 ? 0 : ALICE + random_below(&seed, 3),
                           number, size, MS + random_below(&seed, 100 * MS))));
            if (number % 100 == 50)
                note_hits_on_all(store, BOB);
            uint64_t stored = catalog_share(store->database, EVERY_USER).bytes;
            most_stored = stored > most_stored ? stored : most_stored;
        }
        assert_in_range(peak_bytes, trials[i].bound * 3 / 4, trials[i].bound);
        assert_in_range(most_stored, trials[i].bound * trials[i].least_percent / 100,
                        trials[i].bound);
        assert_sound(stores[0]);
        test_store_close(stores[0]);
        test_store_close(stores[1]);
    }
}

TEST(a_lowered_bound_gives_the_disk_back) {
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 100; number++)
        must_write(store, ALICE, number, 40 << 10, MS);
    store->bounds.max_bytes = 1 << 20;
    space_enforce_bounds(store);
    assert_in_range(cache_folder_bytes(), 600 << 10, 1 << 20);
    assert_sound(store);
}

TEST(a_reader_that_holds_the_wal_stops_writes_and_not_the_bound) {
    struct store_context *store = test_store_open(1 << 20, NO_USER_BOUND);
    sqlite3 *reader = sql_open();
    watch_writes();
    sql_run(reader, "BEGIN; SELECT * FROM totals");
    for (uint64_t number = 0; number < 100 && store->database->problem.size == 0; number++) {
        struct entry *entry = made_up_entry(number, 20 << 10, MS);
        write_entry(store, entry, ALICE);
        entry_unref(entry);
    }
    assert_contains(buffer_text(&store->database->problem),
                    "end any program that has store.db open");
    assert_in_range(peak_bytes, 1, 1 << 20);
    sql_run(reader, "COMMIT");
    store->database->problem.size = 0;
    must_write(store, ALICE, 100, 20 << 10, MS);
}

TEST(eviction_weighs_age_against_compile_time_per_byte) {
    /* Age times size over compile time: 10, 2, 4, 0.5 and 20. */
    static const struct {
        size_t size, compile_ms, minutes, rank;
    } entries[] = {{10000, 1000, 1, 1},
                   {10000, 50000, 10, 3},
                   {2000, 1000, 2, 2},
                   {10000, 20000, 1, 4},
                   {2000, 100000, 1000, 0}};
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    struct entry_id by_rank[COUNT_OF(entries)];
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        by_rank[entries[i].rank] =
            must_write(store, ALICE, i, entries[i].size, entries[i].compile_ms * MS);
        sql_run(store->database->handle,
                text("UPDATE entries SET used_us = used_us - %zu * 60000000 WHERE serial = %zu",
                     entries[i].minutes, i + 1));
    }
    for (size_t gone = 0; gone < COUNT_OF(entries); gone++) {
        store->bounds.user_bytes = catalog_share(store->database, ALICE).bytes - 1;
        space_enforce_bounds(store);
        for (size_t rank = 0; rank < COUNT_OF(entries); rank++)
            assert_int_equal(has(store, by_rank[rank]), rank > gone);
    }
}

TEST(a_flood_evicts_the_flooders_entries_and_those_long_unused) {
    struct store_context *store = test_store_open(2 << 20, NO_USER_BOUND);
    struct entry_id forgotten = must_write(store, BOB, 1000, 20 << 10, 1);
    sql_run(store->database->handle, "UPDATE entries SET used_us = used_us - 31 * 86400000000");
    struct entry_id cheap = must_write(store, BOB, 1001, 20 << 10, 1),
                    pinned = must_write(store, ALICE, 1002, 20 << 10, 1);
    pin(store, ALICE, pinned);
    for (uint64_t number = 0; number < 200; number++)
        must_write(store, ALICE, number, 20 << 10, 100000 * MS);
    assert_true(has(store, cheap) && has(store, pinned) && !has(store, forgotten));
    assert_in_range(catalog_share(store->database, ALICE).entries, 60, 100);
    assert_sound(store);
}

TEST(a_users_bound_drops_references_and_leaves_shared_entries) {
    struct store_context *store = test_store_open(8 << 20, 100 << 10);
    struct entry_id shared = must_write(store, BOB, 0, 20 << 10, 1);
    for (uint64_t number = 0; number < 20; number++) {
        must_write(store, ALICE, number, 20 << 10, number ? 1000 * MS : 1);
        assert_in_range(catalog_share(store->database, ALICE).bytes, 1, 100 << 10);
    }
    assert_true(has(store, shared));
    assert_int_equal(catalog_share(store->database, ALICE).entries, 4);
    assert_int_equal(catalog_share(store->database, EVERY_USER).entries, 5);
    assert_sound(store);
}

TEST(one_users_variants_of_a_request_do_not_push_out_anothers) {
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    struct entry_id bobs = must_write(store, BOB, 0, 100, MS);
    struct entry *first = made_up_entry(0, 100, MS);
    for (int i = 0; i < 70; i++) {
        struct entry *variant =
            entry_new(ENTRY_MODULE, first->request, span_text(text("%d", i)), first->body);
        variant->key = first->key;
        variant->id = entry_id_of(digest_of(variant->request), variant->manifest);
        variant->created_us = clock_us(CLOCK_REALTIME);
        write_entry(store, variant, ALICE);
        entry_unref(variant);
    }
    entry_unref(first);
    assert_true(has(store, bobs));
    assert_int_equal(catalog_share(store->database, ALICE).entries, 64);
}

TEST(an_entry_that_cannot_fit_evicts_nothing) {
    struct store_context *store = test_store_open(1 << 20, NO_USER_BOUND);
    struct entry_id small = must_write(store, ALICE, 0, 100, MS);
    struct entry *huge = made_up_entry(1, 600 << 10, MS);
    write_entry(store, huge, ALICE);
    entry_unref(huge);
    assert_contains(buffer_text(&store->database->problem), "is too large for --max-size");
    assert_true(has(store, small));
}

TEST(a_large_entry_is_not_paid_for_by_other_users) {
    struct store_context *store = test_store_open(2 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 50; number++)
        must_write(store, ALICE, number, 20 << 10, MS);
    for (uint64_t number = 60; number < 64; number++)
        must_write(store, BOB, number, 1000, MS);
    struct entry *large = made_up_entry(50, 800 << 10, MS);
    write_entry(store, large, BOB);
    entry_unref(large);
    assert_contains(buffer_text(&store->database->problem), "would push out other users' entries");
    assert_true(store->has_refused);
    assert_int_equal(catalog_share(store->database, ALICE).entries, 50);
    assert_int_equal(catalog_share(store->database, BOB).entries, 4);
}

TEST(a_large_entry_is_paid_for_by_its_own_user) {
    struct store_context *store = test_store_open(2 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 70; number++)
        must_write(store, number < 20 ? ALICE : BOB, number, 20 << 10, MS);
    must_write(store, BOB, 70, 400 << 10, MS);
    assert_int_equal(catalog_share(store->database, ALICE).entries, 20);
    assert_in_range(catalog_share(store->database, BOB).entries, 2, 49);
}

TEST(eviction_takes_no_more_than_it_needs) {
    struct store_context *store = test_store_open(10 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 512; number++)
        must_write(store, 0, number, number < 500 ? 1000 : 850 << 10,
                   number < 500 ? 1000 * MS : MS);
    assert_in_range(catalog_share(store->database, EVERY_USER).entries, 508, 511);
}

TEST(a_long_name_is_charged_to_its_holder) {
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    for (int i = 0; i < 100; i++) {
        SCOPED_BUFFER(request);
        wire_encode(&request, &job_schema,
                    &(struct job_message){.name = span_text(text("%4095d", i))});
        struct entry *entry =
            entry_new(ENTRY_MODULE, buffer_span(&request), span_text(""), span_text(""));
        entry->id = entry_id_of(digest_of(entry->request), entry->manifest);
        write_entry(store, entry, ALICE);
        entry_unref(entry);
    }
    uint64_t charged = catalog_share(store->database, ALICE).bytes;
    test_store_close(store);
    assert_in_range(cache_folder_bytes(), charged, charged * 3 / 2);
}

TEST(pins_outlast_a_lowered_bound_but_unused_pages_do_not) {
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < 100; number++) {
        struct entry_id id = must_write(store, ALICE, number, 40 << 10, MS);
        if (number % 4 == 0)
            pin(store, ALICE, id);
    }
    store->bounds.max_bytes = 512 << 10;
    space_enforce_bounds(store);
    assert_contains(buffer_text(&store->database->problem), "unpin entries");
    assert_int_equal(catalog_share(store->database, ALICE).entries, 25);
    assert_in_range(cache_folder_bytes(), 1000 << 10, 1200 << 10);
}

TEST(whichever_write_fails_the_store_stays_sound) {
    struct store_context *store = test_store_open(512 << 10, NO_USER_BOUND);
    uint64_t number = 0;
    for (; number < 30; number++)
        must_write(store, ALICE, number, 10 << 10, MS);
    watch_writes();
    long failures = 0;
    for (long failing = 1; failing < 120; failing++, number++) {
        struct entry *entry = made_up_entry(number, 10 << 10, MS);
        writes_until_failure = failing;
        write_entry(store, entry, ALICE);
        writes_until_failure = 0;
        bool has_failed = store->database->problem.size > 0;
        assert_true(!has_failed ||
                    strstr(buffer_text(&store->database->problem), "the disk is full"));
        store->database->problem.size = 0;
        assert_int_equal(has(store, entry->id), !has_failed);
        entry_unref(entry);
        assert_sound(store);
        failures += has_failed;
    }
    assert_true(failures > 30);
}

/* Acts like the daemon: drops a damaged entry, sets a corrupt file aside, and stores a miss. */
static bool serve(struct store_context *store, const struct entry *wanted) {
    CLEANUP(vector_free) damaged_entries damaged = {0};
    CLEANUP(entries_free) struct entries found = {0};
    if (store_file_refresh(store->file))
        records_find(store->database, wanted->key, wanted->request, span_text(""), &found,
                     &damaged);
    struct entry *entry = entries_pop(&found);
    bool is_hit = entry;
    assert_true(!entry || span_equal(entry->body, wanted->body));
    entry_unref(entry);
    store_file_recover(store->file);
    for (int tries = 0; !is_hit && tries < 2 && store_file_refresh(store->file); tries++) {
        store->database->problem.size = 0;
        write_drop_damaged(store, &damaged);
        write_entry(store, wanted, ALICE);
        store_file_recover(store->file);
    }
    store->database->problem.size = 0;
    return is_hit;
}

TEST(a_flipped_bit_anywhere_serves_nothing_wrong_and_heals) {
    enum { ENTRIES = 6 };
    struct store_context *store = test_store_open(8 << 20, NO_USER_BOUND);
    for (uint64_t number = 0; number < ENTRIES; number++)
        must_write(store, ALICE, number, 100 + number * 1000, MS);
    test_store_close(store);
    struct span intact = read_bytes("cache/store.db");
    uint64_t seed = 66;
    int noticed = 0;
    for (int round = 0; round < 150; round++) {
        size_t at;
        do
            at = random_below(&seed, round % 10 ? intact.size : 100);
        while (intact.data[at] == 0 ||
               (at >= 60 && at < 64)); /* zeros are mostly unused, and 60-63 hold the format */
        assert_int_equal(run(WORDS("rm", "-r", "cache"))->status, 0);
        write_bytes("cache/store.db", intact);
        CLEANUP(fd_close) int fd = open("cache/store.db", O_WRONLY);
        assert_int_equal(pwrite(fd, &(char){(char)(intact.data[at] ^ 1 << random_below(&seed, 8))},
                                1, (off_t)at),
                         1);
        fd_close(&fd);
        store = test_store_open(8 << 20, NO_USER_BOUND);
        int hits = 0;
        for (int pass = 0; pass < 4 && hits < ENTRIES; noticed += pass++ == 1) {
            hits = 0;
            for (uint64_t number = 0; number < ENTRIES; number++) {
                struct entry *entry = made_up_entry(number, 100 + number * 1000, MS);
                hits += serve(store, entry);
                entry_unref(entry);
            }
        }
        if (hits < ENTRIES)
            fail_msg("byte %zu: %d hits; %s", at, hits, buffer_text(&store->file->degraded_reason));
        test_store_close(store);
    }
    assert_true(noticed > 50);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(no_write_takes_the_files_past_the_bound),
        SCRATCH_TEST(a_lowered_bound_gives_the_disk_back),
        SCRATCH_TEST(a_reader_that_holds_the_wal_stops_writes_and_not_the_bound),
        SCRATCH_TEST(eviction_weighs_age_against_compile_time_per_byte),
        SCRATCH_TEST(a_flood_evicts_the_flooders_entries_and_those_long_unused),
        SCRATCH_TEST(a_users_bound_drops_references_and_leaves_shared_entries),
        SCRATCH_TEST(one_users_variants_of_a_request_do_not_push_out_anothers),
        SCRATCH_TEST(an_entry_that_cannot_fit_evicts_nothing),
        SCRATCH_TEST(a_large_entry_is_not_paid_for_by_other_users),
        SCRATCH_TEST(a_large_entry_is_paid_for_by_its_own_user),
        SCRATCH_TEST(eviction_takes_no_more_than_it_needs),
        SCRATCH_TEST(a_long_name_is_charged_to_its_holder),
        SCRATCH_TEST(pins_outlast_a_lowered_bound_but_unused_pages_do_not),
        SCRATCH_TEST(whichever_write_fails_the_store_stays_sound),
        SCRATCH_TEST(a_flipped_bit_anywhere_serves_nothing_wrong_and_heals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
