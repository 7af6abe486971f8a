/* A compile error is a result like any other, but never takes a module's place. */
#include <stdlib.h>
#include <unistd.h>

#include "daemon/store/records.h"
#include "tests/support/dropin.h"
#include "tests/support/manage.h"
#include "tests/support/stores.h"

static const char needs_gain[] = "#include \"gain.h\"\n__global__ void k(int *p) { *p = GAIN; }\n";

TEST(an_error_is_compiled_once_and_lasts_until_a_header_mends_it) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request request = request_for(needs_gain, NULL);
    const kcache_error *first = must_fail(daemon->client, request, KCACHE_ERROR_COMPILE);
    const char *message = text("%s", first->message), *log = text("%s", first->log);
    for (int is_restarted = 0; is_restarted < 2; is_restarted++) {
        const kcache_error *again = must_fail(daemon->client, request, KCACHE_ERROR_COMPILE);
        assert_string_equal(again->message, message);
        assert_string_equal(again->log, log);
        assert_int_equal(status_count(daemon, "compiles"), !is_restarted);
        assert_int_equal(status_count(daemon, is_restarted ? "disk_hits" : "memory_hits"), 1);
        assert_int_equal(status_count(daemon, "error_hits"), 1);
        assert_int_equal(status_count(daemon, "failures"), 2 - is_restarted);
        assert_int_equal(status_count(daemon, "requests"), 2 - is_restarted);
        daemon_stop(daemon);
        daemon = daemon_start("a", NULL);
    }
    write_text("gain.h", "#define GAIN nothing\n");
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->log, "nothing");
    write_text("gain.h", "#define GAIN 2\n");
    assert_origin(must_compile(daemon->client, request), "compiled");
    require(unlink("gain.h") == 0);
    assert_string_equal(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->log, log);
    assert_int_equal(status_count(daemon, "compiles"), 2);
}

TEST(a_stored_error_can_be_listed_shown_verified_and_removed_but_stays_out_of_bundles) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_fail(daemon->client, request_for("nonsense", NULL), KCACHE_ERROR_COMPILE);
    assert_contains(expect(KCACHE("list"), 0), "(compile error)");
    const cJSON *entry = cJSON_GetObjectItem(KCACHE_JSON("list"), "list")->child;
    assert_true(cJSON_IsTrue(cJSON_GetObjectItem(entry, "error")));
    assert_string_equal(json_string(entry, "arch"), "sm_90");
    assert_contains(expect(KCACHE("inspect", json_string(entry, "id")), 1), "nonsense");
    expect(KCACHE("verify"), 0);
    must_compile(daemon->client, numbered(1));
    assert_int_equal(json_number(KCACHE_JSON("export", "all.kcb"), "entries"), 1);
    expect(KCACHE("rm", json_string(entry, "id")), 0);
    must_fail(daemon->client, request_for("nonsense", NULL), KCACHE_ERROR_COMPILE);
    assert_int_equal(status_count(daemon, "compiles"), 3);
}

TEST(failures_of_limits_and_the_doctors_trial_are_not_stored) {
    struct daemon *daemon = daemon_start("a", WORDS("--compile-memory", "128M"));
    for (int round = 0; round < 2; round++) {
        must_fail(daemon->client, request_for(case_text("heavy/huge_initializer.cu"), NULL),
                  KCACHE_ERROR_LIMIT);
        assert_contains(KCACHE("doctor")->out, "a trial compile ran");
    }
    assert_int_equal(status_count(daemon, "compiles"), 4);
    assert_int_equal(status_count(daemon, "entries"), 0);
}

/* As Jitify finds headers: it adds each one that an error names, and tries again. */
TEST(a_search_for_headers_by_failing_is_all_hits_the_second_time) {
    daemon_start("a", NULL);
    write_text("k.cu", "#include <a.h>\n#include <b.h>\n__global__ void k() {}\n");
    const char *const *command =
        USER(other_nvrtc(), "file=k.cu", "compile", "header=a.h=", "compile",
             "header=b.h=", "compile", "misuse", "file=k.cu", "misuse");
    const char *expected = plain_output(command);
    assert_summary(run_expecting(command, expected), .compiles = 3, .hits = 10, .bypassed = 2);
    assert_summary(run_expecting(command, expected), .hits = 13, .bypassed = 2);
}

static struct entry_id write_error(struct store_context *store, uint64_t number, size_t size) {
    SCOPED_BUFFER(manifest);
    struct entry *model = made_up_entry(number, size, 0);
    entry_append_error_mark(&manifest);
    struct entry *error = entry_new_identified(ENTRY_COMPILE_ERROR, model->request,
                                               buffer_span(&manifest), model->body);
    error->compile_us = 1000 * 1000 * 1000; /* far dearer than any of the modules */
    write_entry(store, error, geteuid());
    struct entry_id id = error->id;
    entry_unref(error);
    entry_unref(model);
    assert_int_equal(store->database->problem.size, 0);
    return id;
}

static bool has(struct store_context *store, struct entry_id id) {
    return records_examine(store->database, &id) == RECORD_INTACT;
}

TEST(errors_evict_no_module_and_are_the_first_to_go) {
    enum { SIZE = 20 << 10, MODULES = 15, FLOOD = 100 };
    for (int is_share = 0; is_share < 2; is_share++) {
        struct store_context *store = is_share ? test_store_open(16 << 20, 700 << 10)
                                               : test_store_open(1 << 20, NO_USER_BOUND);
        struct entry_id modules[MODULES], last = {0};
        for (size_t i = 0; i < MODULES; i++)
            modules[i] = must_write(store, geteuid(), i, SIZE, 1);
        for (size_t i = 0; i < FLOOD; i++)
            last = write_error(store, 1000 + i, SIZE);
        assert_true(has(store, last));
        for (size_t i = 0; i < 10; i++)
            must_write(store, geteuid(), 100 + i, SIZE, 1);
        assert_false(has(store, write_error(store, 2000, 300 << 10)));
        for (size_t i = 0; i < MODULES; i++)
            assert_true(has(store, modules[i]));
        test_store_close(store);
        expect(run(WORDS("rm", "-r", "cache")), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_error_is_compiled_once_and_lasts_until_a_header_mends_it),
        SCRATCH_TEST(
            a_stored_error_can_be_listed_shown_verified_and_removed_but_stays_out_of_bundles),
        SCRATCH_TEST(failures_of_limits_and_the_doctors_trial_are_not_stored),
        SCRATCH_TEST(a_search_for_headers_by_failing_is_all_hits_the_second_time),
        SCRATCH_TEST(errors_evict_no_module_and_are_the_first_to_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
