/* kcache_list. */
#include <time.h>
#include <unistd.h>

#include "tests/support/launching.h"
#include "tests/support/manage.h"

static void free_listing(void *listing) {
    kcache_listing_free(listing);
}

static const kcache_listing *must_list(kcache_client *client, const char *name, size_t limit) {
    kcache_list_options options = {sizeof options, name, limit};
    kcache_listing *listing = NULL;
    assert_ok(kcache_list(client, name || limit ? &options : NULL, &listing));
    assert_null(kcache_listing_entry(listing, kcache_listing_count(listing)));
    return at_end(free_listing, listing);
}

static const kcache_entry *only_entry(kcache_client *client, const char *name) {
    const kcache_listing *listing = must_list(client, name, 0);
    assert_int_equal(kcache_listing_count(listing), 1);
    return kcache_listing_entry(listing, 0);
}

TEST(a_listing_has_modules_errors_and_keyed_results) {
    kcache_client *client = daemon_start("a", NULL)->client;
    double started = (double)time(NULL) - 1;
    assert_int_equal(kcache_listing_count(must_list(client, NULL, 0)), 0);
    kcache_request request = request_for("__global__ void blur() {}", NULL);
    const kcache_module *module = must_compile(client, request);
    must_compile(client, request);
    must_compile(client, request);
    expect(KCACHE("pin", kcache_module_id(module)), 0);
    request.source = "wrong", request.name = "wrong.cu";
    must_fail(client, request, KCACHE_ERROR_COMPILE);
    kcache_lease *lease = NULL;
    kcache_key key = {sizeof key, "key", 3, "made \"\xc3\xa9\"", NULL};
    assert_ok(kcache_lookup(client, &key, &(kcache_result *){0}, &lease));
    assert_ok(kcache_put(lease, &(kcache_blob){"a", "b", 1}, 1));
    kcache_lease_free(lease);

    const kcache_entry *entry = only_entry(client, "bl*");
    assert_string_equal(
        text("%s %s %s %s %s", entry->id, entry->kind, entry->name, entry->arch, entry->kernel),
        text("%s module k.cu sm_90 blur", kcache_module_id(module)));
    assert_true(entry->kernel_count == 1 && entry->bytes > 0 && entry->is_pinned &&
                !entry->is_error);
    assert_int_equal(entry->hits, 2);
    assert_true(entry->compile_seconds == kcache_module_compile_seconds(module));
    assert_true(entry->saved_seconds == 2 * entry->compile_seconds);
    assert_true(started <= entry->created && entry->created <= entry->used);
    assert_true(entry->user_count == 1 && entry->users[0] == geteuid());
    assert_true(only_entry(client, "wrong.cu")->is_error);
    entry = only_entry(client, "made*");
    assert_string_equal(text("%s|%s|%s|%s", entry->kind, entry->name, entry->arch, entry->kernel),
                        text("keyed|%s||", key.name));

    assert_int_equal(kcache_listing_count(must_list(client, NULL, SIZE_MAX)), 3);
    const kcache_listing *latest = must_list(client, NULL, 1);
    assert_int_equal(kcache_listing_count(latest), 1);
    assert_string_equal(kcache_listing_entry(latest, 0)->id, entry->id);
    kcache_listing *none = NULL;
    assert_fails(kcache_list(client, &(kcache_list_options){0}, &none), KCACHE_ERROR_INVALID,
                 "_INIT");
    assert_fails(kcache_list(NULL, NULL, &none), KCACHE_ERROR_INVALID, "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_listing_has_modules_errors_and_keyed_results),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
