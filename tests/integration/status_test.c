/* kcache status in its several forms, and kcache doctor. */
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/manage.h"

TEST(status_shows_every_gpus_daemon) {
    use_fake_driver();
    struct daemon *first = daemon_start("system/0", WORDS("--device", "0"));
    daemon_start("system/1", WORDS("--device", "1"));
    daemon_kill(daemon_start("system/2", NULL));
    must_compile(first->client, numbered(1));
    unsetenv("KCACHE_SOCKET");
    setenv("CUDA_VISIBLE_DEVICES", "GPU-bbbbbbbb", 1);

    const char *shown = expect(KCACHE("status"), 0);
    assert_contains(shown, "GPU        Test GPU 1, sm_90");
    assert_contains(shown, "\n0 Test GPU 0  ok            2         1      0.0%");
    assert_contains(shown, "2.sock: no daemon answers");
    const cJSON *status = KCACHE_JSON("status"),
                *others = cJSON_GetObjectItem(status, "other_daemons");
    assert_int_equal(json_number(status, "compiles"), 0);
    assert_int_equal(cJSON_GetArraySize(others), 2);
    assert_int_equal(json_number(others->child, "compiles"), 1);
    assert_contains(json_string(others->child->next, "error"), "Connection refused");

    setenv("CUDA_VISIBLE_DEVICES", "GPU-cccccccc", 1);
    assert_contains(KCACHE("status")->out, "1 Test GPU 1  ok");
    status = parse_json(expect(KCACHE("status", "--json"), 3));
    assert_string_equal(json_string(status, "code"), "no_daemon");
    assert_int_equal(cJSON_GetArraySize(cJSON_GetObjectItem(status, "other_daemons")), 3);
    const char *metrics = expect(KCACHE("status", "--prometheus"), 0);
    assert_int_equal(occurrences(metrics, "kcache_up{"), 3);
    assert_contains(metrics, "2.sock\"} 0\n");
    assert_int_equal(occurrences(metrics, "# TYPE kcache_hits_total counter\n"), 1);
}

static double sample(const char *metrics, const char *name, const char *labels) {
    const char *start =
        text("\nkcache_%s{socket=\"%s\"%s} ", name, scratch_path("a \\\"\\\\x0a.sock"), labels);
    assert_contains(metrics, start);
    return strtod(strstr(metrics, start) + strlen(start), NULL);
}

TEST(prometheus_hears_of_a_daemon_that_is_not_there) {
    assert_contains(expect(KCACHE("status", "--prometheus"), 0), "a.sock\"} 0\n");
    unsetenv("KCACHE_SOCKET");
    assert_contains(expect(KCACHE("status", "--prometheus"), 0), "\nkcache_up{socket=");
}

TEST(a_run_of_unknown_letters_is_named) {
    assert_contains(expect(KCACHE("status", "--json", "-xy"), 2), "-xy is not an option");
    assert_contains(expect(KCACHE("list", "abcd", "-xy"), 2), "-xy is not an option");
    assert_contains(expect(KCACHE("list", "--json", "-xy"), 2), "-xy is not an option");
    assert_contains(expect(KCACHE("list", "abcd", "-x"), 2), "-x is not an option");
    assert_contains(expect(run(WORDS(built("kcached"), "-xy")), 2), "-xy ");
}

TEST(prometheus_gets_counts_and_latency_histograms) {
    struct daemon *daemon = daemon_start("a \"\n", NULL);
    setenv("KCACHE_SOCKET", daemon->socket, 1);
    for (int i = 0; i < 4; i++)
        must_compile(daemon->client, numbered(1));
    must_fail(daemon->client, request_for("wrong", NULL), KCACHE_ERROR_COMPILE);
    const char *metrics = expect(KCACHE("status", "--prometheus"), 0);
    assert_true(sample(metrics, "hits_total", "") == 3);
    assert_true(sample(metrics, "store_entries", "") == 2); /* the module, and the error */
    assert_true(sample(metrics, "request_seconds_count", ",outcome=\"failed\"") == 1);
    assert_true(sample(metrics, "request_seconds_bucket", ",outcome=\"memory\",le=\"+Inf\"") == 3);
    /* The one compile is in every bucket whose bound is above its time, and in no other. */
    double seconds = sample(metrics, "request_seconds_sum", ",outcome=\"compiled\"");
    assert_true(seconds > 0);
    for (const char *const *bound =
             WORDS("1e-05", "0.001", "0.01", "0.03", "0.1", "0.3", "1", "300");
         *bound; bound++)
        assert_true(sample(metrics, "request_seconds_bucket",
                           text(",outcome=\"compiled\",le=\"%s\"", *bound)) ==
                    (seconds <= strtod(*bound, NULL)));
}

TEST(watch_outlasts_the_daemon) {
    struct daemon *daemon = daemon_start("a", NULL);
    struct process *watcher =
        process_start(WORDS(built("kcache"), "status", "--json", "--watch", "0.05"));
    WAIT_UNTIL(strstr(read_bytes(watcher->out_path).data, "\"compiles\":0,"));
    daemon_stop(daemon);
    WAIT_UNTIL(strstr(read_bytes(watcher->out_path).data, "no_daemon"));
    must_compile(daemon_start("a", NULL)->client, numbered(1));
    WAIT_UNTIL(strstr(read_bytes(watcher->out_path).data, "\"compiles\":1,\"links"));
    assert_contains(expect(KCACHE("status", "--watch=soon"), 2), "--watch takes from");
    assert_contains(expect(KCACHE("status", "--json", "--prometheus"), 2), "not both");
}

TEST(colour_is_for_a_terminal_without_no_color) {
    daemon_start("a", NULL);
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    for (const char *const *command = WORDS("status", "doctor"); *command; command++) {
        assert_lacks(KCACHE(*command)->out, "\033");
        assert_contains(run_on_terminal(WORDS(built("kcache"), *command)), "\033[0m");
        assert_lacks(run_on_terminal(WORDS("env", "NO_COLOR=1", built("kcache"), *command)),
                     "\033");
        assert_lacks(run_on_terminal(WORDS("env", "TERM=dumb", built("kcache"), *command)), "\033");
    }
}

/* As "state: found; cure". */
static const char *finding(const struct process *doctor, const char *check) {
    const cJSON *findings = cJSON_GetObjectItem(parse_json(doctor->out), "findings"), *item;
    cJSON_ArrayForEach (item, findings) {
        if (strcmp(json_string(item, "check"), check) == 0)
            return text("%s: %s; %s", json_string(item, "state"), json_string(item, "found"),
                        json_string(item, "cure"));
    }
    return "";
}

TEST(the_doctor_finds_nothing_wrong_with_a_sound_machine) {
    use_fake_driver();
    struct daemon *daemon = daemon_start("a", WORDS("--device", "1", "--max-size", "1M"));
    const struct process *doctor = KCACHE("doctor", "--json");
    assert_string_equal(json_string(parse_json(expect(doctor, 0)), "state"), "ok");
    assert_string_equal(finding(doctor, "driver"), "ok: for CUDA 13.0, with 2 GPUs; ");
    for (const char *const *check =
             WORDS("socket", "daemon", "versions", "toolkit", "sandbox", "pch", "disk");
         *check; check++)
        assert_contains(finding(doctor, *check), "ok: ");
    assert_int_equal(status_count(daemon, "entries"), 0);
}

TEST(the_doctor_says_when_no_pch_can_be_made) {
    struct rlimit usual, small;
    require(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    small = (struct rlimit){32 << 20, usual.rlim_max};
    require(setrlimit(RLIMIT_FSIZE, &small) == 0);
    daemon_start("a", WORDS("--pch-memory", "1G"));
    require(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    const char *found = finding(KCACHE("doctor", "--json"), "pch");
    assert_contains(found, "warning: precompiled headers need");
    assert_contains(found, "ulimit -f");
}

TEST(the_doctor_notices_a_service_that_has_lost_its_sockets) {
    unsetenv("KCACHE_SOCKET");
    setenv("KCACHE_DAEMON", "/absent", 1);
    assert_contains(finding(KCACHE("doctor", "--json"), "socket"), "ok: there is no service");
    assert_int_equal(mkdir("system", 0755), 0);
    assert_contains(finding(KCACHE("doctor", "--json"), "socket"),
                    "warning: the system's service has failed");
}

TEST(the_doctor_names_the_cure_for_the_driver) {
    use_fake_driver();
    daemon_start("a", WORDS("--max-size", "100000T"));
    setenv("FAKE_DRIVER_VERSION", "11080", 1);
    const struct process *doctor = KCACHE("doctor", "--json");
    assert_int_equal(doctor->status, 1);
    assert_contains(finding(doctor, "versions"),
                    "fault: the driver is for CUDA 11, and cannot load");
    assert_contains(finding(doctor, "daemon"), "warning: the daemon at");
    assert_contains(finding(doctor, "disk"), "lower kcached's --max-size");
    setenv("FAKE_DRIVER_FAILS", "1", 1);
    assert_contains(finding(KCACHE("doctor", "--json"), "driver"),
                    "fault: the NVIDIA driver does not start: an error; see what nvidia-smi says");
}

TEST(the_doctor_names_the_cure_for_the_toolkit_and_the_socket) {
    struct daemon *daemon = daemon_start("a", NULL);
    const char *library =
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "library");
    daemon_stop(daemon);
    expect(
        run(WORDS("sh", "-c",
                  "mkdir -p cuda/lib64 cuda/include && ln -s \"${0%/*}\"/libnvrtc*.so.* cuda/lib64",
                  library)),
        0);
    daemon_start("a", WORDS("--toolkit", "cuda"));
    assert_contains(finding(KCACHE("doctor", "--json"), "toolkit"),
                    "lacks cuda_fp16.h or libcu++; install");
    expect(run(WORDS("rm", "-r", "cuda/lib64")), 0);
    assert_int_equal(chmod(".", 0777), 0);
    const struct process *doctor = KCACHE("doctor", "--json");
    assert_contains(finding(doctor, "toolkit"), "fault: ");
    assert_lacks(finding(doctor, "toolkit"), "troubleshooting");
    assert_contains(finding(doctor, "socket"), "chmod o-w its folder");
}

/* As a container's profile may. */
static int run_without_seccomp(const void *argv) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(seccomp), 0);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prctl), 1,
                     SCMP_A0(SCMP_CMP_EQ, 22 /* PR_SET_SECCOMP */, 0));
    return seccomp_load(filter) == 0 ? execv(*(char *const *)argv, argv) : 127;
}

TEST(the_doctor_names_the_cure_for_the_sandbox) {
    process_fork(run_without_seccomp, WORDS(built("kcached"), "--device", "none"));
    WAIT_UNTIL(KCACHE("status")->status == 0);
    assert_contains(finding(KCACHE("doctor", "--json"), "sandbox"),
                    "fault: the compiler cannot enter its sandbox; kcached needs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(status_shows_every_gpus_daemon),
        SCRATCH_TEST(prometheus_hears_of_a_daemon_that_is_not_there),
        SCRATCH_TEST(a_run_of_unknown_letters_is_named),
        SCRATCH_TEST(prometheus_gets_counts_and_latency_histograms),
        SCRATCH_TEST(watch_outlasts_the_daemon),
        SCRATCH_TEST(colour_is_for_a_terminal_without_no_color),
        SCRATCH_TEST(the_doctor_finds_nothing_wrong_with_a_sound_machine),
        SCRATCH_TEST(the_doctor_says_when_no_pch_can_be_made),
        SCRATCH_TEST(the_doctor_notices_a_service_that_has_lost_its_sockets),
        SCRATCH_TEST(the_doctor_names_the_cure_for_the_driver),
        SCRATCH_TEST(the_doctor_names_the_cure_for_the_toolkit_and_the_socket),
        SCRATCH_TEST(the_doctor_names_the_cure_for_the_sandbox),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
