/* Tests the code that decides whether a request is a hit, without running a compiler. */
#include "daemon/base/lru.h"
#include "daemon/cache/memory_cache.h"
#include "daemon/kinds/kinds.h"
#include "daemon/request/arch.h"
#include "daemon/store/records.h"
#include "tests/support/stores.h"
#include "util/path.h"

static void release_entry(void *entry) {
    entry_unref(entry);
}

/* All of these entries have the same key, as if a client had made the hashes collide. */
static struct entry *colliding_entry(const char *request, const char *body) {
    struct entry *entry =
        entry_new(ENTRY_MODULE, span_text(request), span_text(""), span_text(body));
    entry->key = fast_hash_of(span_text("one key"));
    entry->id = entry_id_of(digest_of(entry->request), entry->manifest);
    return at_end(release_entry, entry);
}

static void assert_only(struct entries *found, const char *body) {
    struct entry *entry = at_end(release_entry, entries_pop(found));
    require(entry);
    assert_span_is(entry->body, body);
    assert_null(entries_pop(found));
    entries_free(found);
}

TEST(a_key_collision_serves_no_wrong_entry) {
    struct entry *honest = colliding_entry("honest", "right"),
                 *forged = colliding_entry("forged", "wrong");
    struct memory_cache memory;
    struct store_context *store = test_store_open(1 << 20, NO_USER_BOUND);
    struct entries found = {0};
    CLEANUP(vector_free) damaged_entries damaged = {0};
    memory_cache_init(&memory, 1 << 20);
    memory_cache_keep(&memory, honest);
    memory_cache_keep(&memory, forged);
    memory_cache_find(&memory, honest->key, honest->request, &found);
    assert_only(&found, "right");
    memory_cache_clear(&memory);

    write_entry(store, honest, 1);
    write_entry(store, forged, 2);
    records_find(store->database, honest->key, honest->request, span_text(""), &found, &damaged);
    assert_only(&found, "right");
    assert_int_equal(catalog_share(store->database, EVERY_USER).entries, 2);
}

TEST(storing_an_entry_again_keeps_its_holders) {
    struct entry *entry = at_end(release_entry, made_up_entry(1, 100, 1));
    struct store_context *store = test_store_open(1 << 20, NO_USER_BOUND);
    CLEANUP(vector_free) damaged_entries damaged = {0};
    write_entry(store, entry, 1);
    write_entry(store, entry, 2);
    entry = at_end(release_entry, records_load(store->database, &entry->id, &damaged));
    assert_true(entry_is_held_by(entry, 1) && entry_is_held_by(entry, 2));
}

TEST(a_map_agrees_with_an_array) {
    enum { KEYS = 500 };
    static struct {
        struct map_node node;
        uint32_t key;
        bool is_in;
    } items[KEYS];
    struct map map = {0};
    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        uint32_t key = random_below(&seed, KEYS);
        assert_ptr_equal(map_find(&map, span_of(&key, sizeof key)),
                         items[key].is_in ? &items[key].node : NULL);
        items[key].key = key;
        if (items[key].is_in)
            map_remove(&map, &items[key].node);
        else
            map_insert(&map, &items[key].node, span_of(&items[key].key, sizeof key));
        items[key].is_in = !items[key].is_in;
    }
    map_clear(&map, NULL);
}

TEST(an_lru_keeps_exactly_the_latest_that_fit) {
    enum { KEYS = 12, CAPACITY = 5 };
    CLEANUP(lru_clear) struct lru lru;
    uint32_t values[KEYS] = {0}, used_at[KEYS] = {0}; /* a value of 0: the key is absent */
    uint64_t seed = 3;
    lru_init(&lru, CAPACITY * lru_cost(sizeof(uint32_t), sizeof(uint32_t)));
    for (uint32_t step = 1; step < 5000; step++) {
        uint32_t key = random_below(&seed, KEYS), operation = random_below(&seed, 8), count = 0,
                 oldest = key;
        struct span found = lru_find(&lru, span_of(&key, sizeof key));
        assert_int_equal(found.data ? *(const uint32_t *)found.data : 0, values[key]);
        if (operation == 0) {
            lru_forget(&lru, span_of(&key, sizeof key));
        } else if (operation == 1) {
            static const char too_large[1024];
            lru_put(&lru, span_of(&key, sizeof key), span_of(too_large, sizeof too_large));
        } else if (operation < 6) {
            lru_put(&lru, span_of(&key, sizeof key), span_of(&step, sizeof step));
        }
        values[key] = operation < 2 ? 0 : operation < 6 ? step : values[key];
        used_at[key] = step;
        for (uint32_t i = 0; i < KEYS; i++) {
            count += values[i] != 0;
            oldest = values[i] && used_at[i] < used_at[oldest] ? i : oldest;
        }
        if (count > CAPACITY)
            values[oldest] = 0;
    }
}

TEST(paths_are_normalized_as_text) {
    const char *const *pairs = WORDS("/a/./b//c/", "/a/b/c", "/a/b/../../../..", "/", "/a/../b",
                                     "/b", "/a/..b/...", "/a/..b/...");
    for (; *pairs; pairs += 2) {
        SCOPED_BUFFER(normal);
        path_append_normal(&normal, span_text(pairs[0]));
        assert_string_equal(buffer_text(&normal), pairs[1]);
    }
    assert_true(path_is_within(span_text("/a/b"), span_text("/")));
    assert_false(path_is_within(span_text("/ab"), span_text("/a")));
}

TEST(a_gpu_newer_than_nvrtc_gets_ptx) {
    SCOPED_BUFFER(supported);
    SCOPED_BUFFER(problem);
    char arch[ARCH_NAME_BYTES];
    wire_list_add(&supported, span_text("75"));
    wire_list_add(&supported, span_text("90"));
    assert_true(arch_choose(span_text(""), 120, buffer_span(&supported), arch, &problem));
    assert_string_equal(arch, "compute_90");
    assert_true(arch_choose(span_text("sm_90a"), 75, buffer_span(&supported), arch, &problem));
    assert_string_equal(arch, "sm_90a");
    assert_false(arch_choose(span_text(""), 70, buffer_span(&supported), arch, &problem));
    assert_contains(buffer_text(&problem), "\"sm_70\"; it has sm_75 sm_90");
}

TEST(no_folder_that_a_request_names_is_read_by_the_daemon) {
    SCOPED_BUFFER(toolkit);
    SCOPED_BUFFER(archs);
    wire_list_add(&toolkit, span_text("/cuda/include"));
    wire_list_add(&archs, span_text("90"));
    struct request_context context = {
        .include_dirs = buffer_span(&toolkit), .archs = buffer_span(&archs), .gpu_arch = 90};
    const char *const *folders = WORDS("/cuda/include", "/./cuda/include", "/././cuda/include/");
    for (size_t named = 0; named <= 3; named++) {
        SCOPED_BUFFER(options);
        SCOPED_BUFFER(payload);
        SCOPED_BUFFER(problem);
        enum failure failure;
        for (size_t i = 0; i < named; i++)
            wire_list_add(&options, span_text(text("--pre-include=%s/a.h", folders[i])));
        wire_encode(&payload, &compile_schema,
                    &(struct compile_message){.options = buffer_span(&options)});
        struct request *request = request_new(buffer_span(&payload), &context, &failure, &problem);
        require(request);
        for (size_t i = 0; i < 3; i++) {
            struct span path = span_text(text("%s/x.h", folders[i]));
            assert_int_equal(request_path_is_toolkits(request, buffer_span(&toolkit), &path),
                             i == named);
        }
        request_unref(request);
    }
}

static struct request *raw_request(const char *arch, const char *const *words) {
    SCOPED_BUFFER(options);
    SCOPED_BUFFER(payload);
    SCOPED_BUFFER(problem);
    enum failure failure;
    for (; *words; words++)
        wire_list_add(&options, span_text(*words));
    wire_encode(&payload, &compile_schema,
                &(struct compile_message){.arch = span_text(arch),
                                          .options = buffer_span(&options),
                                          .flags = COMPILE_RAW});
    struct request *request =
        request_new(buffer_span(&payload), &(struct request_context){0}, &failure, &problem);
    require(request);
    return request;
}

TEST(the_scan_of_options_finds_what_a_preamble_needs) {
    const struct {
        const char *arch;
        const char *const *options;
        bool rules_out_pch, has_pre_include;
    } cases[] = {
        {"sm_90", WORDS("-I/home/walton", "-I", "pch", "-Dbrief", "-lineinfo"), false, false},
        {"sm_90", WORDS("--pre-include=pch.h"), false, true},
        {"sm_90", WORDS("-include", "lto.h"), false, true},
        {"sm_90", WORDS(" -G"), true, false},
        {"sm_90", WORDS("-Xptxas", "--device-debug"), true, false},
        {"sm_90", WORDS("--a-later-lto-option"), true, false},
        {"sm_90", WORDS("--enable-tile"), true, false},
        {"sm_90", WORDS("-D", "NAME=__BASE_FILE__"), true, false},
        {"lto_90", WORDS("-w"), true, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct request *request = raw_request(cases[i].arch, cases[i].options);
        assert_int_equal(request->rules_out_pch, cases[i].rules_out_pch);
        assert_int_equal(request->has_pre_include, cases[i].has_pre_include);
        request_unref(request);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_key_collision_serves_no_wrong_entry),
        SCRATCH_TEST(storing_an_entry_again_keeps_its_holders),
        SCRATCH_TEST(a_map_agrees_with_an_array),
        SCRATCH_TEST(an_lru_keeps_exactly_the_latest_that_fit),
        SCRATCH_TEST(paths_are_normalized_as_text),
        SCRATCH_TEST(a_gpu_newer_than_nvrtc_gets_ptx),
        SCRATCH_TEST(no_folder_that_a_request_names_is_read_by_the_daemon),
        SCRATCH_TEST(the_scan_of_options_finds_what_a_preamble_needs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
