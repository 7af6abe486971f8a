/* CuPy, PyTorch and cuda.core under the drop-in, on a real GPU. Each is skipped if it is missing.
 */
#include <stdlib.h>

#include "tests/support/dropin.h"
#include "tests/support/launching.h"

static struct daemon *start_for(const char *package) {
    if (run(WORDS("python3", "-c",
                  text("import importlib.util as u; exit(not u.find_spec('%s'))", package)))
            ->status != 0)
        skip();
    setenv("CUPY_CACHE_DIR", scratch_path("cupy"), 1);
    return gpu_daemon_start(NULL);
}

/* The daemon must have counted what the summary says. */
static struct summary run_script(const struct daemon *daemon, const char *script,
                                 bool keeps_own_cache, const char *expected) {
    long compiles = status_count(daemon, "compiles"), hits = status_count(daemon, "hits");
    struct process *process = run(WORDS(built("kcache"), "run", "--summary",
                                        keeps_own_cache ? "--" : "--no-framework-cache", "python3",
                                        test_source(text("gpu/%s", script))));
    struct summary summary = summary_of(process);
    assert_string_equal(process->out, expected);
    assert_summary(summary, .compiles = (int)(status_count(daemon, "compiles") - compiles),
                   .hits = (int)(status_count(daemon, "hits") - hits));
    return summary;
}

static int check_second_run_hits(const struct daemon *daemon, const char *script, int least,
                                 const char *expected) {
    struct summary cold = run_script(daemon, script, false, expected);
    assert_in_range(cold.compiles, least, 100);
    assert_summary(run_script(daemon, script, false, expected), .hits = cold.compiles + cold.hits);
    return cold.compiles + cold.hits;
}

TEST(cupy_hits_and_sees_an_edited_header) {
    struct daemon *daemon = start_for("cupy");
    write_text("gain.h", "#define GAIN 3\n");
    int all = check_second_run_hits(daemon, "cupy_user.py", 8, "30 30\n");
    write_text("gain.h", "#define GAIN 5\n");
    assert_summary(run_script(daemon, "cupy_user.py", false, "50 50\n"), .compiles = 1,
                   .hits = all - 1);
}

TEST(cupys_random_folders_cause_no_miss) {
    struct daemon *daemon = start_for("cupy");
    write_text("gain.h", "#define GAIN 3\n");
    struct summary cold = run_script(daemon, "cupy_user.py", true, "30 30\n");
    setenv("CUPY_CACHE_DIR", scratch_path("cupy-again"), 1);
    assert_summary(run_script(daemon, "cupy_user.py", true, "30 30\n"),
                   .hits = cold.compiles + cold.hits);
}

TEST(pytorchs_runtime_compiled_operators_hit) {
    check_second_run_hits(start_for("torch"), "torch_user.py", 4, "right\n");
}

TEST(cuda_core_hits) {
    check_second_run_hits(start_for("cuda.core"), "core_user.py", 1, "42\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(cupy_hits_and_sees_an_edited_header),
        SCRATCH_TEST(cupys_random_folders_cause_no_miss),
        SCRATCH_TEST(pytorchs_runtime_compiled_operators_hit),
        SCRATCH_TEST(cuda_core_hits),
    };
    return launch_tests_run(tests, COUNT_OF(tests));
}
