/* Jobs that the caller does under a lease: one holder works, and nobody is left waiting. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "proto/outputs.h"
#include "tests/support/leasing.h"
#include "tests/support/manage.h"

static void start_waiters(const struct daemon *daemon, struct caller_job job,
                          struct process **waiters, int count, int droppers) {
    for (int i = 0; i < count; i++) {
        waiters[i] = start_asker(daemon, job, i < droppers);
        WAIT_UNTIL(askers_in_state(daemon, "compiling") == i + 2);
    }
}

static void assert_ends(struct process *process, int status) {
    assert_int_equal(process_wait(process)->status, status);
}

TEST(one_holder_works_for_all_who_wait) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct caller_job job = job_for(TOOL_KEYED, "k");
    struct process *waiters[4];
    struct lease *lease = must_lease(daemon->client, job);
    assert_true(fcntl(lease->channel.socket, F_GETFD) & FD_CLOEXEC);
    start_waiters(daemon, job, waiters, 4, 0);
    must_put(lease, "the result", NULL);
    for (int i = 0; i < 4; i++)
        assert_ends(waiters[i], ASKER_HIT);
    assert_string_equal(must_hit(daemon->client, job, "memory").data, "the result");
    assert_int_equal(status_count(daemon, "compiles"), 1);
    assert_int_equal(status_count(daemon, "hits"), 5);
    lease_free(must_lease(daemon->client, job_for(TOOL_PTXAS, "k")));

    kcache_client *client = client_for(daemon->socket, 0);
    must_hit(client, job, "memory");
    daemon_stop(daemon);
    daemon_start("a", NULL);
    assert_string_equal(must_hit(client, job, "disk").data, "the result");
}

TEST(a_dropped_lease_goes_to_each_waiter_in_turn) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct caller_job job = job_for(TOOL_KEYED, "k");
    struct process *waiters[7];
    struct lease *lease = must_lease(daemon->client, job);
    start_waiters(daemon, job, waiters, 7, 5);
    lease_free(lease);
    for (int i = 0; i < 7; i++)
        assert_ends(waiters[i], i < 5 ? ASKER_DROPPED : i == 5 ? ASKER_PUT : ASKER_HIT);
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(a_hit_needs_its_manifest_to_hold) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct caller_job job = job_for(TOOL_NVCC, "k.cu");
    const char *const *paths = WORDS("first/h.h", "second", "second/h.h");
    write_text("second/h.h", "1");
    must_put(must_lease(daemon->client, job), "one", paths);
    observed_contents = 0;
    assert_string_equal(must_hit(daemon->client, job, "memory").data, "one");
    assert_int_equal(observed_contents, 0);
    write_text("second/h.h", "2");
    must_put(must_lease(daemon->client, job), "two", paths);
    write_text("first/h.h", "2");
    must_put(must_lease(daemon->client, job), "shadowed", paths);
    assert_int_equal(unlink("first/h.h"), 0);
    assert_string_equal(must_hit(daemon->client, job, "memory").data, "two");
    write_text("second/h.h", "1");
    daemon_stop(daemon);
    assert_string_equal(must_hit(daemon_start("a", NULL)->client, job, "disk").data, "one");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(one_holder_works_for_all_who_wait),
        SCRATCH_TEST(a_dropped_lease_goes_to_each_waiter_in_turn),
        SCRATCH_TEST(a_hit_needs_its_manifest_to_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
