/* Finding the toolkit, and noticing when it changes. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/reference.h"
#include "tests/support/toolkits.h"

static const char source[] = "#include <mark.h>\n__global__ void k(int *p) { *p = MARK; }\n";

static void assert_mark(const struct daemon *daemon, const char *mark, const char *origin) {
    const kcache_module *module = compile_like_nvrtc(daemon, request_for(source, NULL));
    assert_contains(output_of(module, KCACHE_OUTPUT_PTX).data, mark);
    assert_origin(module, origin);
}

TEST(every_layout_is_understood) {
#define SITE "/lib/python3.12/site-packages/nvidia"
    const struct {
        const char *root, *lib_dir, *include_dir;
    } layouts[] = {
        {"installer", "installer/lib64", "installer/include"},
        {"a [b] é*", "a [b] é*/lib64", "a [b] é*/include/cccl"},
        {"conda", "conda/lib", "conda/targets/x86_64-linux/include"},
        {"venv13", "venv13" SITE "/cu13/lib", "venv13" SITE "/cu13/include"},
        {"venv12", "venv12" SITE "/cuda_nvrtc/lib", "venv12" SITE "/cuda_cccl/include"},
        {"target", "target/nvidia/cu13/lib", "target/nvidia/cu13/include"},
    };
    const char *library = real_library();
    write_text("conda/include/mark.h", "#error another package's header\n");
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        make_toolkit(library, layouts[i].lib_dir, layouts[i].include_dir, 7000 + (int)i);
        struct daemon *daemon = daemon_start("a", WORDS("--toolkit", layouts[i].root));
        assert_mark(daemon, text("700%zu", i), "compiled");
        daemon_stop(daemon);
    }
}

TEST(cuda_home_is_used_unless_the_flag_says_otherwise) {
    const char *library = real_library();
    make_toolkit(library, "home/lib64", "home/include", 7001);
    make_toolkit(library, "flag/lib64", "flag/include", 7002);
    setenv("CUDA_HOME", scratch_path("home"), 1);
    assert_mark(daemon_start("a", NULL), "7001", "compiled");
    assert_mark(daemon_start("b", WORDS("--toolkit", "flag")), "7002", "compiled");
    setenv("CUDA_HOME", "/typo", 1);
    setenv("CUDA_PATH", scratch_path("home"), 1);
    const cJSON *toolkit =
        cJSON_GetObjectItem(status_of(daemon_start("c", NULL)->client), "toolkit");
    assert_string_equal(json_string(toolkit, "passed_over"), "/typo");
}

TEST(a_changed_toolkit_gives_no_old_output) {
    const char *library = real_library();
    make_toolkit(library, "one/lib64", "one/include", 7001);
    make_toolkit(library, "two/lib64", "two/include", 7003);
    assert_true(symlink("one", "alternative") == 0 && symlink("alternative", "cuda") == 0);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    assert_mark(daemon, "7001", "compiled");
    write_text("one/include/mark.h", "#define MARK 7002\n");
    assert_mark(daemon, "7002", "compiled");
    assert_true(symlink("two", "next") == 0 && rename("next", "alternative") == 0);
    assert_mark(daemon, "7003", "compiled");

    daemon_stop(daemon);
    write_text("one/include/mark.h", "#define MARK 7001\n");
    assert_mark(daemon_start("a", WORDS("--toolkit", "one")), "7001", "disk");
}

TEST(a_replaced_compiler_gives_no_old_output) {
    const char *wheels = getenv("KCACHE_TEST_PYTHON"), *library = real_library();
    if (!wheels)
        skip();
    make_toolkit(library, "cuda/lib64", "cuda/include", 7001);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    const kcache_module *before = must_compile(daemon->client, request_for(source, NULL));
    assert_lacks(output_of(before, KCACHE_OUTPUT_PTX).data, "release 12.8");

    const char *replace = "rm cuda/lib64/* && ln -s \"${0%/*}\"/libnvrtc*.so.* cuda/lib64";
    assert_int_equal(
        run(WORDS("sh", "-c", replace, text("%s/12/nvidia/cuda_nvrtc/lib/", wheels)))->status, 0);
    const kcache_module *after = must_compile(daemon->client, request_for(source, NULL));
    assert_origin(after, "compiled");
    assert_contains(output_of(after, KCACHE_OUTPUT_PTX).data, "release 12.8");
    assert_int_equal(run(WORDS("sh", "-c", replace, library))->status, 0);
    assert_string_equal(kcache_module_id(must_compile(daemon->client, request_for(source, NULL))),
                        kcache_module_id(before));
}

TEST(an_edit_through_another_name_of_a_header_is_seen) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7001);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    /* A name made since the scan gives no event, so this is caught when the header is read. */
    assert_int_equal(link("cuda/include/mark.h", "elsewhere.h"), 0);
    write_text("elsewhere.h", "#define MARK 7002\n");
    assert_mark(daemon, "7002", "compiled");
    write_text("elsewhere.h", "#define MARK 7003\n");
    assert_mark(daemon, "7003", "compiled");
}

TEST(a_path_that_climbs_out_of_the_toolkit_is_the_clients) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7001);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    for (int i = 0; i < 2; i++) {
        write_text("outside.h", text("__device__ int own = %d;\n", i));
        assert_origin(compile_like_nvrtc(daemon, request_for("#include <../../outside.h>", NULL)),
                      "compiled");
    }
}

TEST(a_folder_that_the_request_names_is_the_clients) {
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7001);
    write_text("outside.h", "#define OWN 7002\n");
    assert_int_equal(symlink("../../outside.h", "cuda/include/own.h"), 0);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    kcache_request request = request_for("#include <own.h>\n__device__ int m = OWN;",
                                         WORDS(text("-I%s", scratch_path("cuda/include"))));
    compile_like_nvrtc(daemon, request);
    write_text("outside.h", "#define OWN 7003\n");
    assert_origin(compile_like_nvrtc(daemon, request), "compiled");

    /* The daemon's own folders are still sought after it. */
    compile_like_nvrtc(daemon, request_for(source, WORDS(text("-I%s", scratch_path("cuda")))));
}

TEST(a_broken_toolkit_is_explained_until_it_is_mended) {
    const char *library = real_library();
    const struct process *refused = run(WORDS(built("kcached"), "--toolkit", "absent"));
    assert_int_equal(refused->status, 1);
    assert_contains(refused->err, "there is no libnvrtc in");

    write_text("cuda/lib64/libnvrtc.so.13", "not a library");
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    const kcache_error *error =
        must_fail(daemon->client, request_for(source, NULL), KCACHE_ERROR_TOOLKIT);
    assert_contains(error->message, "cannot load NVRTC");
    assert_contains(json_string(status_of(daemon->client), "toolkit_problem"), "cannot load NVRTC");
    unlink("cuda/lib64/libnvrtc.so.13");
    make_toolkit(library, "cuda/lib64", "cuda/include", 7001);
    assert_mark(daemon, "7001", "compiled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_layout_is_understood),
        SCRATCH_TEST(cuda_home_is_used_unless_the_flag_says_otherwise),
        SCRATCH_TEST(a_changed_toolkit_gives_no_old_output),
        SCRATCH_TEST(a_replaced_compiler_gives_no_old_output),
        SCRATCH_TEST(an_edit_through_another_name_of_a_header_is_seen),
        SCRATCH_TEST(a_path_that_climbs_out_of_the_toolkit_is_the_clients),
        SCRATCH_TEST(a_folder_that_the_request_names_is_the_clients),
        SCRATCH_TEST(a_broken_toolkit_is_explained_until_it_is_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
