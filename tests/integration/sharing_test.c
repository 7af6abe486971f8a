/* Identical requests share one compile, whoever dies or stalls on the way. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/raw_client.h"
#include "tests/support/reference.h"

static const char source[] = "#include \"first.h\"\n#include \"second.h\"\n"
                             "__global__ void k(int *p) { *p = FIRST + SECOND; }\n";

static void write_checkout(const char *folder, int first) {
    write_text(text("%s/k.cu", folder), source);
    write_text(text("%s/first.h", folder), text("#define FIRST %d\n", first));
    write_text(text("%s/second.h", folder), "#define SECOND 1000\n");
}

/* Starts the compile, and leaves it waiting for its second header. */
static struct channel *pause_midway(const struct daemon *daemon, struct frame *question) {
    struct channel *client = raw_connect(daemon);
    write_checkout(".", 1);
    raw_ask(client, source, NULL);
    raw_answer(client, raw_receive(client));
    *question = raw_receive(client);
    assert_true(span_contains(question->payload, "second.h"));
    return client;
}

static struct process *start_in(const char *folder, const struct daemon *daemon) {
    assert_int_equal(chdir(folder), 0);
    struct process *process = start_compile(daemon->socket, "k.cu");
    assert_int_equal(chdir(scratch_path("")), 0);
    return process;
}

static void assert_stores(const struct daemon *daemon, const cJSON *result, const char *number) {
    kcache_module *module = NULL;
    assert_ok(kcache_open(daemon->client, json_string(result, "id"), &module));
    bool has_number = span_contains(output_of(module, KCACHE_OUTPUT_PTX), number);
    kcache_module_free(module);
    assert_true(has_number);
}

TEST(sixty_four_clients_over_two_daemons_make_one_compile) {
    struct daemon *daemons[] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    struct process *clients[64];
    write_text("k.cu", text("#include \"local.h\"\n%s", case_text("cub_sort.cu")));
    write_text("local.h", "\n");
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = start_compile(daemons[i % 2]->socket, "k.cu");
    int compiled = 0, joined = 0;
    const char *id = NULL;
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        const cJSON *result = finish_compile(clients[i]);
        compiled += strcmp(json_string(result, "origin"), "compiled") == 0;
        joined += strcmp(json_string(result, "origin"), "joined") == 0;
        id = id ? id : json_string(result, "id");
        assert_string_equal(json_string(result, "id"), id);
    }
    assert_int_equal(compiled, 1);
    assert_true(joined > 0);
    assert_int_equal(status_count(daemons[0], "compiles") + status_count(daemons[1], "compiles"),
                     1);
    assert_int_equal(status_count(daemons[0], "hits") + status_count(daemons[1], "hits"), 63);
}

TEST(clients_with_three_sets_of_headers_make_three_compiles) {
    struct daemon *daemons[] = {daemon_start("a", NULL), daemon_start("b", NULL)};
    struct process *clients[24];
    for (int i = 0; i < 3; i++)
        write_checkout(text("%d", i), i + 1);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = start_in(text("%zu", i % 3), daemons[i % 2]);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_stores(daemons[0], finish_compile(clients[i]), text("100%zu", i % 3 + 1));
    assert_int_equal(status_count(daemons[0], "compiles") + status_count(daemons[1], "compiles"),
                     3);
}

TEST(a_joiner_takes_over_when_the_first_asker_dies) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct frame question;
    struct channel *first = pause_midway(daemon, &question);
    struct channel *joiner = raw_connect(daemon);
    raw_ask(joiner, source, NULL);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    channel_close(first);
    /* It proves the first header rather than feeding it: the same compile goes on. */
    struct transcript transcript = raw_finish(joiner);
    assert_string_equal(transcript.paths, "first.h\n+first.h\n+second.h\n");
    assert_int_equal(transcript.reply.type, MESSAGE_MODULE);
    assert_origin(compile_like_nvrtc(daemon, request_for(source, NULL)), "memory");
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(a_joiner_with_other_headers_does_not_finish_the_first_askers_compile) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct frame question;
    struct channel *first = pause_midway(daemon, &question);
    write_checkout("other", 2);
    struct process *joiner = start_in("other", daemon);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    channel_close(first);
    assert_stores(daemon, finish_compile(joiner), "1002");
    assert_int_equal(status_count(daemon, "entries"), 1);
}

TEST(links_among_a_joiners_own_files_are_still_one_file) {
    const char *twice = "#include \"first.h\"\n#include \"second.h\"\n#include \"alias.h\"\n";
    struct daemon *daemon = daemon_start("a", NULL);
    for (const char *const *folder = WORDS(".", "other"); *folder; folder++) {
        write_text(text("%s/k.cu", *folder), twice);
        write_text(text("%s/first.h", *folder), "#pragma once\nstruct Once {};\n");
        write_text(text("%s/second.h", *folder), "\n");
        assert_int_equal(symlink("first.h", text("%s/alias.h", *folder)), 0);
    }
    struct channel *first = raw_connect(daemon);
    raw_ask(first, twice, NULL);
    raw_answer(first, raw_receive(first));
    raw_receive(first);
    struct process *joiner = start_in("other", daemon);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    channel_close(first);
    finish_compile(joiner);
    assert_origin(compile_like_nvrtc(daemon, request_for(twice, NULL)), "memory");
}

TEST(a_stall_does_not_count_toward_the_time_limit) {
    struct daemon *daemon = daemon_start("a", WORDS("--compile-timeout", "2"));
    struct frame question;
    struct channel *stalled = pause_midway(daemon, &question);
    WAIT_UNTIL(json_number(cJSON_GetObjectItem(status_of(daemon->client), "running")->child,
                           "seconds") >= 3);
    raw_answer(stalled, question);
    assert_int_equal(raw_finish(stalled).reply.type, MESSAGE_MODULE);
}

TEST(a_stalled_asker_is_replaced_and_served_later) {
    for (int is_same_daemon = 0; is_same_daemon < 2; is_same_daemon++) {
        const char *const *flags = WORDS("--cache-dir", text("cache-%d", is_same_daemon));
        struct daemon *daemon = daemon_start(text("a%d", is_same_daemon), flags);
        struct daemon *other = is_same_daemon ? daemon : daemon_start("b", flags);
        struct frame question;
        struct channel *stalled = pause_midway(daemon, &question);
        assert_string_equal(json_string(finish_compile(start_in(".", other)), "origin"),
                            "compiled");
        raw_answer(stalled, question);
        assert_int_equal(raw_finish(stalled).reply.type, MESSAGE_MODULE);
        assert_int_equal(status_count(daemon, "compiles"), is_same_daemon);
    }
}

TEST(another_daemon_compiles_when_the_first_is_killed) {
    struct daemon *doomed = daemon_start("a", NULL), *survivor = daemon_start("b", NULL);
    struct frame question;
    struct process *clients[4];
    pause_midway(doomed, &question);
    kill(doomed->process->pid, SIGSTOP); /* so that it cannot give up the stalled compile first */
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i] = start_in(".", survivor);
    WAIT_UNTIL(askers_in_state(survivor, "waiting") == COUNT_OF(clients));
    daemon_kill(doomed);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_stores(survivor, finish_compile(clients[i]), "1001");
    assert_int_equal(status_count(survivor, "compiles"), 1);
}

TEST(a_stopped_daemon_does_not_hold_the_others_for_ever) {
    const char *const *flags = WORDS("--jobs", "1", "--compile-timeout", "2");
    struct daemon *stopped = daemon_start("a", flags), *working = daemon_start("b", flags);
    struct frame question;
    pause_midway(stopped, &question);
    kill(stopped->process->pid, SIGSTOP);
    assert_stores(working, finish_compile(start_in(".", working)), "1001");
    daemon_kill(stopped);
}

TEST(a_compile_outlives_its_killed_asker_for_a_waiter_on_another_daemon) {
    struct daemon *first = daemon_start("a", NULL), *second = daemon_start("b", NULL);
    struct process *doomed = start_compile(first->socket, case_path("cub_sort.cu"));
    WAIT_UNTIL(askers_in_state(first, "compiling") == 1);
    struct process *waiter = start_compile(second->socket, case_path("cub_sort.cu"));
    kill(doomed->pid, SIGKILL);
    finish_compile(waiter);
    assert_int_equal(status_count(first, "compiles"), 1);
    assert_int_equal(status_count(second, "compiles"), 0);
}

TEST(joiners_share_a_failure) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct frame question;
    struct channel *first = pause_midway(daemon, &question);
    write_text("second.h", "#error shared\n");
    struct process *joiner = start_in(".", daemon);
    WAIT_UNTIL(askers_in_state(daemon, "compiling") == 2);
    raw_answer(first, question);
    assert_int_equal(raw_finish(first).reply.type, MESSAGE_ERROR);
    assert_int_equal(process_wait(joiner)->status, 1);
    assert_contains(joiner->out, "shared");
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(daemons_of_one_store_share_their_slots) {
    const char *const *flags = WORDS("--jobs", "1");
    struct daemon *first = daemon_start("a", flags), *second = daemon_start("b", flags);
    struct process *hog = start_compile(first->socket, case_path("heavy/endless_templates.cu"));
    WAIT_UNTIL(askers_in_state(first, "compiling") == 1);
    struct process *waiter = start_compile(second->socket, case_path("saxpy.cu"));
    for (int i = 0; i < 100; i++, nap())
        assert_int_equal(status_count(second, "compiles"), 0);
    WAIT_UNTIL(askers_in_state(second, "queued") == 1);
    kill(hog->pid, SIGKILL);
    finish_compile(waiter);
    assert_int_equal(status_count(first, "compiles"), 0);
}

static pid_t first_child(pid_t parent) {
    return (pid_t)strtol(read_bytes(text("/proc/%d/task/%d/children", parent, parent)).data, NULL,
                         10);
}

TEST(a_killed_compiler_costs_a_retry) {
    if (access(text("/proc/self/task/%d/children", getpid()), R_OK) != 0)
        skip();
    for (int kills_server = 0; kills_server < 2; kills_server++) {
        struct daemon *daemon = daemon_start("a", WORDS("--max-size", "0"));
        struct frame question;
        struct channel *client = pause_midway(daemon, &question);
        pid_t server = first_child(daemon->process->pid);
        pid_t victim = kills_server ? server : first_child(server);
        require(victim > 0);
        kill(victim, SIGKILL);
        WAIT_UNTIL(askers_in_state(daemon, "compiling") == 0);
        raw_answer(client, question);
        assert_int_equal(raw_finish(client).reply.type, MESSAGE_MODULE);
        daemon_stop(daemon);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(sixty_four_clients_over_two_daemons_make_one_compile),
        SCRATCH_TEST(clients_with_three_sets_of_headers_make_three_compiles),
        SCRATCH_TEST(a_joiner_takes_over_when_the_first_asker_dies),
        SCRATCH_TEST(a_joiner_with_other_headers_does_not_finish_the_first_askers_compile),
        SCRATCH_TEST(links_among_a_joiners_own_files_are_still_one_file),
        SCRATCH_TEST(a_stall_does_not_count_toward_the_time_limit),
        SCRATCH_TEST(a_stalled_asker_is_replaced_and_served_later),
        SCRATCH_TEST(another_daemon_compiles_when_the_first_is_killed),
        SCRATCH_TEST(a_stopped_daemon_does_not_hold_the_others_for_ever),
        SCRATCH_TEST(a_compile_outlives_its_killed_asker_for_a_waiter_on_another_daemon),
        SCRATCH_TEST(joiners_share_a_failure),
        SCRATCH_TEST(daemons_of_one_store_share_their_slots),
        SCRATCH_TEST(a_killed_compiler_costs_a_retry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
