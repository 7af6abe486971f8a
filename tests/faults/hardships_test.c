/* Few descriptors, endless or huge input, and hostile names each get a clear message and advice. */
#include <sys/resource.h>

#include "tests/support/manage.h"
#include "tests/support/toolkits.h"

/* $0 is kcache, and $1 kcached. */
static const struct process *shell(const char *script) {
    return run(WORDS("sh", "-c", script, built("kcache"), built("kcached")));
}

TEST(a_daemon_with_too_few_descriptors_says_so) {
    assert_contains(expect(shell("ulimit -n 32; exec \"$1\" --socket b.sock"), 1), "ulimit -n");
    expect(shell("ulimit -n 64; \"$1\" --socket a.sock --cache-dir cache --device none & daemon=$!;"
                 "until \"$0\" status || ! kill -0 $daemon; do sleep 0.05; done;"
                 "echo '__global__ void k() {}' | \"$0\" compile --arch sm_90 -; status=$?;"
                 "kill $daemon; wait; exit $status"),
           0);
}

TEST(a_daemon_that_runs_out_of_descriptors_does_not_blame_the_toolkit) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 1);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    struct rlimit usual;
    must_compile(daemon->client, numbered(1));
    require(prlimit(daemon->process->pid, RLIMIT_NOFILE, NULL, &usual) == 0);
    require(prlimit(daemon->process->pid, RLIMIT_NOFILE, &(struct rlimit){3, usual.rlim_max},
                    NULL) == 0);
    write_text("cuda/include/new.h", "");
    assert_contains(must_fail(daemon->client, numbered(2), KCACHE_ERROR_TOOLKIT)->message,
                    "ulimit -n");
    require(prlimit(daemon->process->pid, RLIMIT_NOFILE, &usual, NULL) == 0);
    must_compile(daemon->client, numbered(2));
}

TEST(an_endless_pipe_is_refused_before_it_fills_the_disk) {
    must_compile(daemon_start("a", NULL)->client, numbered(1));
    expect(KCACHE("export", "one.kcb"), 0);
    const char *into_import = "| (ulimit -f 2048; \"$0\" import -)";
    assert_contains(expect(shell(text("yes %s", into_import)), 1), "is not a kcache bundle");
    for (const char *const *start =
             WORDS("head -c 16 one.kcb", "head -c 40 one.kcb", "cat one.kcb");
         *start; start++)
        assert_contains(expect(shell(text("(%s; cat /dev/zero) %s", *start, into_import)), 1),
                        "is damaged");
    expect(shell(text("cat one.kcb %s", into_import)), 0);
}

TEST(an_overlong_warm_list_is_refused_in_little_memory) {
    const char *into_warm = "| (ulimit -v 200000; \"$0\" warm -)";
    assert_contains(expect(shell(text("yes a.cu | head -n 1100000 %s", into_warm)), 1),
                    "limit of 1048576 compiles");
    assert_contains(
        expect(shell(text("yes 'a.cu --arch 80,90' | head -n 600000 %s", into_warm)), 1),
        "limit of 1048576 compiles");
    assert_contains(expect(shell(text("yes a | head -n 9000000 | tr '\\n' ' ' %s", into_warm)), 1),
                    "-:1 passes the limit of 1 MiB for a line");
}

static void assert_is_escaped(const struct process *process) {
    const char *all = text("%s%s", process->out, process->err);
    assert_contains(all, "a\\x0aforged");
    assert_lacks(all, "\nforged");
}

TEST(a_newline_in_a_name_cannot_forge_a_line) {
    struct daemon *daemon = daemon_start("a", WORDS("--cache-dir", "a\nforged"));
    assert_is_escaped(KCACHE("list"));
    must_compile(daemon->client, numbered(1));
    assert_is_escaped(KCACHE("export", "a\nforged.kcb"));
    assert_is_escaped(KCACHE("import", "a\nforged.kcb"));
    assert_is_escaped(KCACHE("warm", "a\nforged.cu", "--arch", "sm_90"));
    assert_is_escaped(KCACHE("inspect", "a\nforged.cubin"));
    for (const char *const *command = WORDS("status", "doctor", "verify", "clear"); *command;
         command++)
        assert_is_escaped(KCACHE(*command));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_daemon_with_too_few_descriptors_says_so),
        SCRATCH_TEST(a_daemon_that_runs_out_of_descriptors_does_not_blame_the_toolkit),
        SCRATCH_TEST(an_endless_pipe_is_refused_before_it_fills_the_disk),
        SCRATCH_TEST(an_overlong_warm_list_is_refused_in_little_memory),
        SCRATCH_TEST(a_newline_in_a_name_cannot_forge_a_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
