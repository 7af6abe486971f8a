/* Hosts share the results of callers' jobs through a real redis-server. */
#include "tests/support/leasing.h"
#include "tests/support/redis.h"

static struct daemon *sharing_host(const char *name, const struct server *server) {
    return host_start(name, server, WORDS("--remote-lent"));
}

static struct process *start_remote_waiter(const struct daemon *host, struct caller_job job) {
    long waits = remote_count(host, "waits");
    struct process *waiter = start_asker(host, job, false);
    WAIT_UNTIL(remote_count(host, "waits") > waits);
    return waiter;
}

TEST(one_host_holds_the_lease_for_the_fleet) {
    struct server *server = redis_start(NULL);
    struct daemon *a = sharing_host("a", server), *b = sharing_host("b", server);
    struct caller_job job = job_for(TOOL_KEYED, "k");
    struct lease *lease = must_lease(a->client, job);
    struct process *waiter = start_remote_waiter(b, job);
    must_put(lease, "from a", NULL);
    assert_int_equal(process_wait(waiter)->status, ASKER_HIT);
    assert_string_equal(must_hit(b->client, job, "memory").data, "from a");
    assert_int_equal(status_count(a, "compiles") + status_count(b, "compiles"), 1);
    lease_free(must_lease(host_start("unsharing", server, NULL)->client, job));

    job = job_for(TOOL_KEYED, "dropped");
    lease = must_lease(a->client, job);
    waiter = start_remote_waiter(b, job);
    lease_free(lease);
    assert_int_equal(process_wait(waiter)->status, ASKER_PUT);
    assert_string_equal(must_hit(a->client, job, "remote").data, "from an asker");
}

TEST(a_decline_lets_every_host_go_on_at_once) {
    struct server *server = redis_start(NULL);
    struct daemon *a = sharing_host("a", server), *b = sharing_host("b", server);
    struct caller_job job = job_for(TOOL_NVCC, "k.cu");
    struct lease *lease = must_lease(a->client, job);
    struct process *waiter = start_remote_waiter(b, job);
    lease_decline(lease, &(struct not_cached_message){.has_failed = true});
    lease_free(lease);
    assert_int_equal(process_wait(waiter)->status, ASKER_PUT);
    assert_int_equal(remote_count(b, "waits"), 1);
}

TEST(large_outputs_travel_in_parts_where_their_manifest_holds) {
    struct server *server = redis_start(NULL);
    struct daemon *a = sharing_host("a", server), *b = sharing_host("b", server);
    struct caller_job job = job_for(TOOL_NVCC, "k.cu");
    struct span object = random_bytes(20 * 1000 * 1000);
    write_text("h.h", "1");
    assert_null(put(must_lease(a->client, job), object, WORDS("h.h")));
    WAIT_UNTIL(remote_count(a, "uploads") == 1);
    write_text("h.h", "2");
    lease_free(must_lease(b->client, job));
    assert_in_range(remote_count(b, "fetched_bytes"), 1, 4096);
    write_text("h.h", "1");
    assert_true(span_equal(must_hit(b->client, job, "remote"), object));

    /* One part in another's place, and then a part that the server has evicted. */
    const char *keys[2];
    for (int i = 0; i < 2; i++)
        keys[i] = text("%.*s",
                       SPAN_FORMAT(span_trim(span_text(REDIS("KEYS", text("*:%d", 7 + i))), "\n")));
    assert_string_equal(REDIS("COPY", keys[0], keys[1], "REPLACE"), "1\n");
    struct daemon *c = sharing_host("c", server);
    lease_free(must_lease(c->client, job));
    assert_string_equal(REDIS("DEL", keys[0]), "1\n");
    assert_null(put(must_lease(c->client, job), object, WORDS("h.h")));
    WAIT_UNTIL(remote_count(c, "uploads") == 1);
    assert_true(span_equal(must_hit(sharing_host("d", server)->client, job, "remote"), object));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(one_host_holds_the_lease_for_the_fleet),
        SCRATCH_TEST(a_decline_lets_every_host_go_on_at_once),
        SCRATCH_TEST(large_outputs_travel_in_parts_where_their_manifest_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
