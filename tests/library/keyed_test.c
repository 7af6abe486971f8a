/* kcache_lookup and kcache_put. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/launching.h"
#include "tests/support/manage.h"

enum { GOT_RESULT = 10, GOT_LEASE, FAILED };

static const kcache_key key = {sizeof key, "a\0key", 5, "kernel", "sm_90"};
static const kcache_blob blobs[] = {{"code", "a\0b", 3}, {"empty", NULL, 0}, {"cubin", "text", 4}};

static void free_lease(void *lease) {
    kcache_lease_free(lease);
}

static void free_result(void *result) {
    kcache_result_free(result);
}

static kcache_lease *must_miss(kcache_client *client, kcache_key wanted) {
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    assert_ok(kcache_lookup(client, &wanted, &result, &lease));
    assert_null(result);
    assert_non_null(lease);
    return lease;
}

static const kcache_result *must_hit(kcache_client *client) {
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    assert_ok(kcache_lookup(client, &key, &result, &lease));
    assert_null(lease);
    assert_non_null(result);
    return at_end(free_result, result);
}

static void must_put(kcache_lease *lease) {
    assert_ok(kcache_put(lease, blobs, COUNT_OF(blobs)));
    kcache_lease_free(lease);
}

static int get_or_make(const void *client) {
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    int outcome = kcache_lookup((kcache_client *)client, &key, &result, &lease) ? FAILED
                  : result ? (kcache_result_find(result, "cubin") ? GOT_RESULT : FAILED)
                  : kcache_put(lease, blobs, COUNT_OF(blobs)) ? FAILED
                                                              : GOT_LEASE;
    kcache_result_free(result);
    kcache_lease_free(lease);
    return outcome;
}

static void wait_for_askers(const struct daemon *daemon, long count) {
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == count);
}

TEST(blobs_come_back_in_order_and_outlast_the_daemon) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_put(must_miss(daemon->client, key));
    assert_int_equal(kcache_result_origin(must_hit(daemon->client)), KCACHE_ORIGIN_MEMORY);
    daemon_kill(daemon);
    const kcache_result *result = must_hit(daemon_start("a", NULL)->client);
    assert_int_equal(kcache_result_origin(result), KCACHE_ORIGIN_DISK);
    assert_true(kcache_result_compile_seconds(result) > 0);
    for (size_t i = 0; i < COUNT_OF(blobs); i++) {
        const kcache_blob *blob = kcache_result_blob(result, i);
        require(blob);
        assert_ptr_equal(kcache_result_find(result, blobs[i].name), blob);
        assert_int_equal(blob->size, blobs[i].size);
        assert_memory_equal(blob->data, blobs[i].data ? blobs[i].data : "", blob->size + 1);
    }
    assert_null(kcache_result_blob(result, COUNT_OF(blobs)));
    assert_null(kcache_result_find(result, "ptx"));
    assert_string_equal(names_in(KCACHE_JSON("list")), "kernel ");
}

TEST(every_part_of_the_key_counts_and_so_does_the_user) {
    struct daemon *daemon = daemon_start("a", NULL);
    must_put(must_miss(daemon->client, key));
    const kcache_key others[] = {{sizeof key, "a\0kez", 5, "kernel", "sm_90"},
                                 {sizeof key, "a\0key", 5, NULL, "sm_90"},
                                 {sizeof key, "a\0key", 5, "kernel", "sm_80"}};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        at_end(free_lease, must_miss(daemon->client, others[i]));
    become(1234);
    kcache_client *other = client_for(daemon->socket, 0);
    become(0);
    kcache_lease_free(must_miss(other, key));
}

TEST(a_lease_freed_without_a_put_passes_to_one_waiter_who_serves_the_rest) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_lease *lease = must_miss(daemon->client, key);
    struct process *waiters[4];
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        waiters[i] = process_fork(get_or_make, daemon->client);
    wait_for_askers(daemon, 1 + COUNT_OF(waiters));
    kcache_lease_free(lease);
    int makers = 0;
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        assert_in_range(process_wait(waiters[i])->status, GOT_RESULT, GOT_LEASE);
        makers += waiters[i]->status == GOT_LEASE;
    }
    assert_int_equal(makers, 1);
}

/* The child lives until the test's folder is gone. */
static int fork_and_stay(const char *mark) {
    if (fork() == 0) {
        close(creat(mark, 0600));
        while (access(mark, F_OK) == 0)
            nap();
        _exit(0);
    }
    return pause();
}

static int hold_and_fork(const void *client) {
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    return kcache_lookup((kcache_client *)client, &key, &result, &lease) ? FAILED
                                                                         : fork_and_stay("holder");
}

static void *get_or_make_on_thread(void *client) {
    return get_or_make(client) == GOT_RESULT ? client : NULL;
}

static int wait_and_fork(const void *client) {
    pthread_t thread;
    pthread_create(&thread, NULL, get_or_make_on_thread, (void *)client);
    while (access("go", F_OK) != 0)
        nap();
    return fork_and_stay("waiter");
}

TEST(a_holder_and_a_waiter_that_are_killed_hold_nothing_though_their_children_live) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct process *holder = process_fork(hold_and_fork, daemon->client);
    WAIT_UNTIL(access("holder", F_OK) == 0);
    struct process *waiter = process_fork(wait_and_fork, daemon->client);
    wait_for_askers(daemon, 2);
    write_text("go", "");
    WAIT_UNTIL(access("waiter", F_OK) == 0);
    kill(waiter->pid, SIGKILL);
    process_wait(waiter);
    kill(holder->pid, SIGKILL);
    must_put(must_miss(client_for(daemon->socket, 60 * 1000), key));
}

static int put_and_free_in_child(const void *lease) {
    int reused = dup(STDERR_FILENO); /* may get the number that the lease's socket had */
    kcache_code code = kcache_put((kcache_lease *)lease, blobs, 1);
    kcache_lease_free((kcache_lease *)lease);
    return close(reused) == 0 ? (int)code : FAILED;
}

TEST(the_lease_stays_with_its_thread_while_a_child_frees_it_and_others_wait) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_result *result = NULL;
    kcache_lease *lease = must_miss(daemon->client, key), *second = NULL;
    expect(process_wait(process_fork(put_and_free_in_child, lease)), KCACHE_ERROR_INVALID);
    assert_fails(kcache_lookup(client_for(daemon->socket, 0), &key, &result, &second),
                 KCACHE_ERROR_INVALID, "would wait for itself");
    expect(process_wait(process_fork(get_or_make, client_for(daemon->socket, 200))), FAILED);
    wait_for_askers(daemon, 1);
    pthread_t thread;
    void *has_result = NULL;
    pthread_create(&thread, NULL, get_or_make_on_thread, daemon->client);
    wait_for_askers(daemon, 2);
    assert_ok(kcache_put(at_end(free_lease, lease), blobs, COUNT_OF(blobs)));
    pthread_join(thread, &has_result);
    assert_non_null(has_result);
    assert_fails(kcache_put(lease, blobs, 1), KCACHE_ERROR_INVALID, "one put");
    must_hit(daemon->client);
}

TEST(a_put_after_a_restart_fails_and_the_key_can_be_leased_again) {
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_client *client = client_for(daemon->socket, 0);
    kcache_lease *lease = at_end(free_lease, must_miss(client, key));
    daemon_kill(daemon);
    daemon_start("a", NULL);
    assert_fails(kcache_put(lease, blobs, 1), KCACHE_ERROR_NO_DAEMON, "not stored");
    must_put(must_miss(client, key));
}

TEST(a_blob_of_200_megabytes_fits) {
    enum { SIZE = 200 * 1000 * 1000, STRIDE = 4099 };
    struct daemon *daemon = daemon_start("a", NULL);
    char *bytes = at_end(free, calloc(SIZE, 1));
    for (size_t i = 0; i < SIZE; i += STRIDE)
        bytes[i] = (char)i;
    kcache_lease *lease = at_end(free_lease, must_miss(daemon->client, key));
    const kcache_blob two[] = {{"first", bytes, SIZE}, {"second", bytes, SIZE}};
    assert_fails(kcache_put(lease, two, 2), KCACHE_ERROR_LIMIT, "256 MiB");
    assert_ok(kcache_put(lease, two, 1));
    const kcache_blob *blob = kcache_result_blob(must_hit(daemon->client), 0);
    require(blob && blob->size == SIZE && memcmp(blob->data, bytes, SIZE) == 0);
}

TEST(bad_arguments_are_named_and_cost_no_lease) {
    kcache_client *client = daemon_start("a", NULL)->client;
    const char *longest = text("%0255d", 0), *too_long = text("%0256d", 0);
    const struct {
        kcache_key key;
        kcache_code code;
        const char *cause;
    } keys[] = {{KCACHE_KEY_INIT, KCACHE_ERROR_INVALID, "empty"},
                {{0, "k", 1, NULL, NULL}, KCACHE_ERROR_INVALID, "kcache_key"},
                {{sizeof key, "k", (1 << 20) + 1, NULL, NULL}, KCACHE_ERROR_LIMIT, "a hash"},
                {{sizeof key, "k", 1, too_long, NULL}, KCACHE_ERROR_LIMIT, "name"},
                {{sizeof key, "k", 1, NULL, too_long}, KCACHE_ERROR_LIMIT, "arch"}};
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_fails(kcache_lookup(client, &keys[i].key, &result, &lease), keys[i].code,
                     keys[i].cause);
    assert_fails(kcache_lookup(client, &key, NULL, &lease), KCACHE_ERROR_INVALID, "NULL");

    const struct {
        kcache_blob second;
        size_t count;
        kcache_code code;
        const char *cause;
    } puts[] = {{{"b", "", 0}, 0, KCACHE_ERROR_INVALID, "at least one"},
                {{"b", "", 0}, 4097, KCACHE_ERROR_LIMIT, "4096"},
                {{NULL, "", 0}, 2, KCACHE_ERROR_INVALID, "blob 1 has no name"},
                {{"", "", 0}, 2, KCACHE_ERROR_INVALID, "blob 1 has no name"},
                {{too_long, "", 0}, 2, KCACHE_ERROR_LIMIT, "255"},
                {{"a", "", 0}, 2, KCACHE_ERROR_INVALID, "two blobs are named \"a\""},
                {{"b", NULL, 1}, 2, KCACHE_ERROR_INVALID, "NULL"},
                {{"b", "", SIZE_MAX}, 2, KCACHE_ERROR_LIMIT, "256 MiB"}};
    lease = must_miss(client, (kcache_key){sizeof key, "k", 1, longest, longest});
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        const kcache_blob two[] = {{"a", "", 0}, puts[i].second};
        assert_fails(kcache_put(lease, two, puts[i].count), puts[i].code, puts[i].cause);
    }
    must_put(lease);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(blobs_come_back_in_order_and_outlast_the_daemon),
        SCRATCH_TEST(every_part_of_the_key_counts_and_so_does_the_user),
        SCRATCH_TEST(a_lease_freed_without_a_put_passes_to_one_waiter_who_serves_the_rest),
        SCRATCH_TEST(a_holder_and_a_waiter_that_are_killed_hold_nothing_though_their_children_live),
        SCRATCH_TEST(the_lease_stays_with_its_thread_while_a_child_frees_it_and_others_wait),
        SCRATCH_TEST(a_put_after_a_restart_fails_and_the_key_can_be_leased_again),
        SCRATCH_TEST(a_blob_of_200_megabytes_fits),
        SCRATCH_TEST(bad_arguments_are_named_and_cost_no_lease),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
