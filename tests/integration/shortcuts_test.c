/* How few looks at files and round trips a hit takes, and that no shortcut misses a change. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/revalidation.h"
#include "tests/support/manage.h"
#include "tests/support/raw_client.h"
#include "tests/support/toolkits.h"

enum { HEADERS = 30, KERNELS = 5, VERSIONS = 3 };

/* The library is linked into this program, and so calls these. */
static struct cost { int looks, sends; } cost;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
    cost.looks++;
    return (int)syscall(SYS_statx, folder, path, flags, mask, status);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    cost.sends++;
    return syscall(SYS_sendmsg, socket, message, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static void disconnect(void *client) {
    kcache_disconnect(client);
}

static kcache_client *connect_with(const char *socket, const char *frozen) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    options.socket_path = socket;
    options.frozen_folders = frozen;
    options.timeout_ms = 60 * 1000;
    assert_ok(kcache_connect(&options, &client));
    return at_end(disconnect, client);
}

/* Files must be some seconds old to be known by their stamps, so all tests share these and change
 * none. */
static char shared[] = "/tmp/kcache-test-XXXXXX";

static int write_shared_headers(void **state) {
    scratch_enter(state);
    require(mkdtemp(shared));
    for (int version = 0; version < VERSIONS; version++) {
        const char *all = "#include <empty.h>\n#define SUM 0";
        for (int i = 0; i < HEADERS - 2; i++) {
            write_text(text("%s/v%d/h%d.h", shared, version, i),
                       text("#define V%d %d\n", i, i == 7 ? 7000 + version : 0));
            all = text("#include <h%d.h>\n%s + V%d", i, all, i);
        }
        write_text(text("%s/v%d/all.h", shared, version), text("%s\n", all));
        write_text(text("%s/v%d/empty.h", shared, version), "");
    }
    for (time_t written = time(NULL); time(NULL) <= written + 2;)
        nap();
    return scratch_leave(state);
}

static int remove_shared_headers(void **state) {
    scratch_enter(state);
    run(WORDS("rm", "-r", shared));
    return scratch_leave(state);
}

static void point(const char *link, int version) {
    assert_true(symlink(text("%s/v%d", shared, version), "next") == 0 && rename("next", link) == 0);
}

/* Each also tries "all.h" in the working directory. */
static kcache_request kernel(int number) {
    static const char *const options[] = {"-Iinclude", NULL};
    return request_for(
        text("#include \"all.h\"\n__global__ void k%d(int *p) { *p = SUM; }", number), options);
}

static void assert_value(const kcache_module *module, int value) {
    assert_contains(output_of(module, KCACHE_OUTPUT_PTX).data, text(" %d;", value));
}

static void assert_batch_has(kcache_client *client, int value) {
    kcache_request requests[KERNELS];
    kcache_module *modules[KERNELS];
    for (int i = 0; i < KERNELS; i++)
        requests[i] = kernel(i);
    assert_ok(kcache_compile_many(client, requests, KERNELS, modules, NULL));
    for (int i = 0; i < KERNELS; i++) {
        assert_value(modules[i], value);
        kcache_module_free(modules[i]);
    }
}

static struct daemon *start_with_kernels(void) {
    struct daemon *daemon = daemon_start("a", NULL);
    point("include", 0);
    assert_batch_has(daemon->client, 7000);
    return daemon;
}

#define assert_cost(call, most_looks, most_sends)                                                  \
    do {                                                                                           \
        cost = (struct cost){0};                                                                   \
        call;                                                                                      \
        assert_in_range(cost.looks, (most_looks)*9 / 10, most_looks);                              \
        assert_in_range(cost.sends, 0, most_sends);                                                \
    } while (0)

TEST(a_hit_looks_at_each_file_once_and_a_batch_too) {
    struct daemon *daemon = start_with_kernels();
    must_compile(daemon->client, numbered(1));
    assert_cost(must_compile(connect_with(NULL, NULL), numbered(1)), 0, 1);
    assert_cost(must_compile(connect_with(NULL, NULL), kernel(0)), HEADERS + 1, 2);
    assert_cost(assert_batch_has(connect_with(NULL, NULL), 7000), HEADERS + 1, 2);
    /* A new daemon knows no stamp, and reads each file once: a look, and two of the open file. */
    daemon_stop(daemon);
    daemon_start("a", NULL);
    assert_cost(assert_batch_has(connect_with(NULL, NULL), 7000), 4 * HEADERS + 1, 3);
}

TEST(a_frozen_folder_is_looked_at_once_and_only_other_paths_are_asked_about_again) {
    start_with_kernels();
    for (const char *const *frozen =
             WORDS("include", text("/none:%s/:", scratch_path("x/../include")));
         *frozen; frozen++) {
        setenv("KCACHE_FROZEN", *frozen, 1);
        kcache_client *client = connect_with(NULL, NULL);
        assert_cost(must_compile(client, kernel(0)), HEADERS + 1, 2);
        for (int i = 1; i < KERNELS; i++)
            assert_cost(assert_value(must_compile(client, kernel(i)), 7000), 1, 2);
        assert_cost(must_compile(client, kernel(0)), 1, 1);
        write_text("all.h", "#define SUM 8000\n"); /* which is not frozen */
        assert_batch_has(client, 8000);
        assert_int_equal(unlink("all.h"), 0);
        assert_batch_has(client, 7000);
    }
}

TEST(a_frozen_file_that_has_no_stamp_is_read_once_by_each_client) {
    daemon_start("a", NULL);
    write_text("include/all.h", "#define SUM 7001\n");
    assert_batch_has(connect_with(NULL, "include"), 7001);
    write_text("include/all.h", "#define SUM 7002\n");
    kcache_client *client = connect_with(NULL, "include");
    assert_batch_has(client, 7002);
    assert_cost(must_compile(client, kernel(1)), 1, 1);
}

TEST(a_relative_path_is_frozen_only_from_where_it_leads_into_the_folder) {
    start_with_kernels();
    kcache_client *client = connect_with(NULL, "include");
    assert_batch_has(client, 7000);
    assert_true(mkdir("other", 0755) == 0 && chdir("other") == 0);
    for (int version = 1; version < VERSIONS; version++) {
        point("include", version);
        assert_value(must_compile(client, kernel(0)), 7000 + version);
    }
    write_text("../frozen/up.h", "#include \"../outside.h\"\n");
    client = connect_with(NULL, "../frozen");
    for (int value = 1; value < 3; value++) {
        write_text("../outside.h", text("#define SUM 900%d\n", value));
        assert_value(
            must_compile(
                client,
                request_for("#include \"../frozen/up.h\"\n__global__ void k(int *p) { *p = SUM; }",
                            NULL)),
            9000 + value);
    }
}

TEST(a_repeat_needs_no_daemon_and_is_counted) {
    struct daemon *daemon = start_with_kernels();
    kcache_client *client = connect_with(NULL, NULL);
    kcache_request noted = request_for("__global__ void made_up() {}", WORDS("-O3"));
    noted.any_names = WORDS("made_up");
    noted.any_name_count = 1;
    const kcache_module *first = must_compile(client, noted);
    must_compile(client, kernel(0));
    long hits = status_count(daemon, "hits");
    kill(daemon->process->pid, SIGSTOP);
    kcache_module *modules[2] = {0};
    kcache_code code = KCACHE_OK;
    for (int i = 0; i < 50 && code == KCACHE_OK; i++) {
        kcache_module_free(modules[0]);
        kcache_module_free(modules[1]);
        code = kcache_compile_many(client, (kcache_request[]){noted, kernel(0)}, 2, modules, NULL);
    }
    kill(daemon->process->pid, SIGCONT);
    assert_int_equal(code, KCACHE_OK);
    assert_origin(first, "compiled");
    assert_origin(modules[0], "memory");
    assert_contains(kcache_module_log(first, NULL), "-O3");
    assert_string_equal(kcache_module_log(modules[0], NULL), kcache_module_log(first, NULL));
    assert_string_equal(kcache_module_kernel(modules[0], 0)->name, "made_up");
    kcache_module_free(modules[0]);
    kcache_module_free(modules[1]);
    const cJSON *status = status_of(client);
    assert_int_equal(json_number(status, "repeat_hits"), 100);
    assert_int_equal(json_number(status, "hits"), hits + 100);
    assert_int_equal(
        json_number(
            cJSON_GetObjectItem(KCACHE_JSON("list", kcache_module_id(first)), "list")->child,
            "hits"),
        50);
}

static int wake_later(const void *pid) {
    usleep(200 * 1000);
    return kill(*(const pid_t *)pid, SIGCONT);
}

TEST(a_repeat_sees_a_changed_toolkit_before_the_daemon_does) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7000);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda", "--pch-threshold", "0"));
    kcache_client *client = connect_with(NULL, NULL);
    /* A precompiled header must not keep the old toolchain, and with it the bell, alive. */
    for (int i = 0; i < 2; i++)
        must_compile(client, request_for(text("#include <mark.h>\nint const n = %d;", i), NULL));
    WAIT_UNTIL(status_count(daemon, "pchs_being_made") == 0);
    kcache_request request =
        request_for("#include <mark.h>\n__global__ void k(int *p) { *p = MARK; }", NULL);
    assert_value(must_compile(client, request), 7000);
    for (int mark = 7001; mark <= 7003; mark++) {
        long repeats = json_number(status_of(client), "repeat_hits");
        assert_origin(must_compile(client, request), "memory");
        assert_int_equal(json_number(status_of(client), "repeat_hits"), repeats + 1);
        if (mark == 7001)
            kill(daemon->process->pid, SIGSTOP);
        else if (mark == 7003)
            daemon_kill(daemon);
        write_text("cuda/include/mark.h", text("#define MARK %d\n", mark));
        if (mark == 7001)
            process_fork(wake_later, &daemon->process->pid);
        else if (mark == 7002)
            status_of(daemon->client); /* by which it notices, and silences the bell */
        else
            daemon_start("a", WORDS("--toolkit", "cuda"));
        assert_value(must_compile(client, request), mark);
    }
}

/* The kernel takes a while to close all that a killed daemon had open. */
TEST(a_bell_rings_until_its_dying_daemon_has_hung_up) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7000);
    for (const char *const *path = WORDS("cuda/include/mark.h", "cache/generation"); *path;
         path++) {
        struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
        /* It closes them by number, so the socket is to get that of a watch which has gone. */
        assert_int_equal(rename("cuda", "away"), 0);
        must_fail(daemon->client, numbered(1), KCACHE_ERROR_TOOLKIT);
        struct channel *channel = raw_connect(daemon);
        assert_int_equal(
            channel_send(channel, MESSAGE_BATCH_HEADER, 1, &batch_header_schema,
                         &(struct batch_header_message){.wants_invalidation_fd = true}),
            0);
        CLEANUP(fd_close) int bell = raw_receive(channel).fd;
        assert_int_equal(rename("away", "cuda"), 0);
        raw_ask(channel, "__global__ void k() {}", NULL);
        assert_int_equal(raw_receive(channel).type, MESSAGE_MODULE);
        status_of(daemon->client);
        kill(daemon->process->pid, SIGSTOP);
        require(waitpid(daemon->process->pid, NULL, WUNTRACED) > 0);
        struct pollfd watches[] = {{bell, POLLIN, 0}, {channel->socket, POLLIN, 0}};
        assert_int_equal(poll(watches, 2, 0), 0);
        write_text(*path, "changed\n");
        assert_int_equal(poll(watches, 2, 0), 1);
        kill(daemon->process->pid, SIGKILL);
        while (watches[1].revents == 0 && poll(watches, 2, 0) > 0) {
        }
        process_wait(daemon->process);
        assert_int_not_equal(watches[1].revents, 0);
    }
}

TEST(a_repeat_sees_a_removal_by_any_daemon) {
    daemon_start("a", NULL);
    kcache_client *client = connect_with(daemon_start("b", NULL)->socket, NULL);
    must_compile(client, numbered(1));
    for (const char *const *deed =
             WORDS("\"$0\" clear", "KCACHE_SOCKET=b.sock \"$0\" clear", "rm -r cache");
         *deed; deed++) {
        must_compile(client, numbered(1));
        long repeats = json_number(status_of(client), "repeat_hits");
        must_compile(client, numbered(1));
        assert_int_equal(json_number(status_of(client), "repeat_hits"), repeats + 1);
        run(WORDS("env", "KCACHE_SOCKET=b.sock", built("kcache"),
                  "list")); /* no hit is left to be written */
        expect(run(WORDS("sh", "-c", *deed, built("kcache"))), 0);
        assert_origin(must_compile(client, numbered(1)), "compiled");
    }
}

/* Links and folders change here, and the files keep their times, so only the shortcuts' own care
 * can tell. */
TEST(no_order_of_changes_and_requests_gives_a_stale_module) {
    struct daemon *daemon = start_with_kernels();
    kcache_client *clients[] = {daemon->client, connect_with(NULL, NULL),
                                connect_with(NULL, "/frozen/elsewhere")};
    uint64_t seed = 7;
    int version = 0, shadow = -1;
    for (int step = 0; step < 600; step++) {
        uint32_t deed = random_below(&seed, 10);
        kcache_client *client = clients[random_below(&seed, COUNT_OF(clients))];
        if (deed == 0) {
            point("include", version = (int)random_below(&seed, VERSIONS));
        } else if (deed == 1 && shadow >= 0) {
            assert_int_equal(unlink("all.h"), 0);
            shadow = -1;
        } else if (deed == 1 && random_below(&seed, 3) == 0) {
            assert_int_equal(
                symlink(text("%s/v%d/h7.h", shared, shadow = (int)random_below(&seed, 2)), "all.h"),
                0);
        } else if (shadow >= 0) {
            kcache_request request = kernel(0);
            request.source = "#include \"all.h\"\n__global__ void k(int *p) { *p = V7; }";
            assert_value(must_compile(client, request), 7000 + shadow);
            if (deed == 2)
                must_fail(client, kernel(0), KCACHE_ERROR_COMPILE);
        } else if (deed < 4) {
            assert_batch_has(client, 7000 + version);
        } else {
            assert_value(must_compile(client, kernel((int)random_below(&seed, KERNELS))),
                         7000 + version);
        }
    }
    assert_true(json_number(status_of(clients[1]), "repeat_hits") > 50);
}

TEST(one_users_stamps_prove_nothing_for_another) {
    struct daemon *daemon = start_with_kernels();
    for (const uid_t *user = (const uid_t[]){0, 61001}, *end = user + 2; user < end; user++) {
        become(*user);
        struct channel *channel = raw_connect(daemon);
        assert_int_equal(channel_send(channel, MESSAGE_BATCH_HEADER, 1, &batch_header_schema,
                                      &(struct batch_header_message){0}),
                         0);
        raw_ask(channel, kernel(0).source, kernel(0).options);
        assert_int_equal(raw_receive(channel).type,
                         *user == 0 ? MESSAGE_STAMP_QUERY : MESSAGE_QUESTION);
        /* Unknown stamps lead to the long way, and a claim out of turn to a hang-up. */
        assert_int_equal(channel_send(channel, MESSAGE_STAMPS, RAW_REQUEST_ID, &stamps_schema,
                                      &(struct stamps_message){.are_known = *user != 0}),
                         0);
        assert_int_equal(raw_receive(channel).type, *user == 0 ? MESSAGE_QUESTION : MESSAGE_ERROR);
    }
}

TEST(a_candidate_counts_as_a_hit_only_if_it_holds) {
    struct daemon *daemon = start_with_kernels();
    assert_batch_has(daemon->client, 7000);
    assert_int_equal(status_count(daemon, "hits"), KERNELS);
    point("include", 1);
    assert_batch_has(daemon->client, 7001);
    assert_int_equal(status_count(daemon, "hits"), KERNELS);
    assert_int_equal(status_count(daemon, "requests"), 3 * KERNELS);
}

static const char *lists_of(const kcache_module *module) {
    const kcache_kernel *found = NULL;
    const char *all = "";
    for (size_t i = 0; kcache_module_header(module, i); i++)
        all = text("%s%s\n", all, kcache_module_header(module, i));
    for (const char *const *name = WORDS("in_header", "own"); *name; name++) {
        assert_int_equal(kcache_module_find_kernel(module, *name, &found), KCACHE_ERROR_NOT_FOUND);
        all = text("%s%s\n", all, kcache_last_error()->message);
    }
    return all;
}

TEST(lists_that_a_reply_leaves_out_are_whole_and_outlive_their_client) {
    static const char *const sources[] = {
        "__global__ void a() {}", "__global__ void b() {}",
        "__device__ void own() {}\n__global__ void c() {}",
        "#include <stdint.h>\n__global__ void d() {}",
        "__device__ int large[30000] = {1};\n__global__ void e() {}"};
    enum { SOURCES = COUNT_OF(sources), DRAWS = 60 };
    struct daemon *daemon = daemon_start("a", NULL);
    kcache_request requests[SOURCES];
    const char *wanted[SOURCES], *const *include = WORDS(text("-I%s/v0", shared));
    write_text("helpers.h", "__device__ void in_header() {}\n");
    for (size_t i = 0; i < SOURCES; i++) {
        requests[i] =
            request_for(text("#include <all.h>\n#include \"helpers.h\"\n%s", sources[i]), include);
        wanted[i] = lists_of(must_compile(client_for(daemon->socket, 0), requests[i]));
    }
    assert_contains(wanted[0], "h27.h");
    assert_contains(wanted[0], "helpers.h:1");
    assert_string_not_equal(wanted[0], wanted[2]);
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    kcache_module *modules[DRAWS];
    size_t drawn[DRAWS];
    uint64_t seed = 3;
    options.flags = KCACHE_CONNECT_NO_REPEATS;
    assert_ok(kcache_connect(&options, &client));
    for (size_t i = 0; i < DRAWS; i++)
        assert_ok(kcache_compile(client, &requests[drawn[i] = random_below(&seed, SOURCES)],
                                 &modules[i]));
    kcache_disconnect(client);
    for (size_t i = 0; i < DRAWS; i++) {
        assert_string_equal(lists_of(modules[i]), wanted[drawn[i]]);
        kcache_module_free(modules[i]);
    }
}

static int compile_in_child(const void *client) {
    kcache_request request = numbered(1);
    kcache_module *module = NULL;
    for (int i = 0; i < 3; i++) {
        if (kcache_compile((kcache_client *)client, &request, &module) != KCACHE_OK)
            return 1;
    }
    return 0;
}

TEST(a_forked_child_and_its_parent_both_go_on) {
    daemon_start("a", NULL);
    kcache_client *client = connect_with(NULL, NULL);
    size_t before = open_fd_count(0);
    must_compile(client, numbered(1));
    expect(process_wait(process_fork(compile_in_child, client)), 0);
    assert_cost(must_compile(client, numbered(1)), 0, 1);
    assert_int_equal(open_fd_count(0), before + 1); /* the bell */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_hit_looks_at_each_file_once_and_a_batch_too),
        SCRATCH_TEST(a_frozen_folder_is_looked_at_once_and_only_other_paths_are_asked_about_again),
        SCRATCH_TEST(a_frozen_file_that_has_no_stamp_is_read_once_by_each_client),
        SCRATCH_TEST(a_relative_path_is_frozen_only_from_where_it_leads_into_the_folder),
        SCRATCH_TEST(a_repeat_needs_no_daemon_and_is_counted),
        SCRATCH_TEST(a_repeat_sees_a_changed_toolkit_before_the_daemon_does),
        SCRATCH_TEST(a_bell_rings_until_its_dying_daemon_has_hung_up),
        SCRATCH_TEST(a_repeat_sees_a_removal_by_any_daemon),
        SCRATCH_TEST(no_order_of_changes_and_requests_gives_a_stale_module),
        SCRATCH_TEST(one_users_stamps_prove_nothing_for_another),
        SCRATCH_TEST(a_candidate_counts_as_a_hit_only_if_it_holds),
        SCRATCH_TEST(lists_that_a_reply_leaves_out_are_whole_and_outlive_their_client),
        SCRATCH_TEST(a_forked_child_and_its_parent_both_go_on),
    };
    return cmocka_run_group_tests(tests, write_shared_headers, remove_shared_headers);
}
