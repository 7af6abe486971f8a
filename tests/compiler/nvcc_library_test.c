/* KCACHE_REQUEST_NVCC and KCACHE_REQUEST_AUTO. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/options/nvcc.h"

static kcache_request with_flags(kcache_request request, uint64_t flags) {
    request.flags = flags;
    return request;
}

/* The library seeks the launcher beside the daemon. Without this call, it runs nvcc directly. */
static void use_launcher(void) {
    setenv("KCACHE_DAEMON", built("kcached"), 1);
}

static void use_own_temporary_folder(void) {
    mkdir("tmp", 0700);
    setenv("TMPDIR", scratch_path("tmp"), 1);
}

static void assert_no_workspace_is_left(void) {
    glob_t found;
    assert_int_equal(glob("tmp/kcache-nvcc-*", 0, NULL, &found), GLOB_NOMATCH);
    globfree(&found);
}

TEST(a_source_in_memory_has_its_headers_and_names_and_then_hits) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    use_own_temporary_folder();
    use_launcher();
    write_text("src/beside.h", "typedef unsigned word;\n");
    write_text("src/sub/config.h", "#error the header in memory comes first\n");
    write_text("above.h", "#define N 3\n");
    write_text("tmp/above.h", "#error this is not beside the program's name\n");
    write_text("inc/angled.h", "template <class T> __device__ T total;\n");
    kcache_header headers[] = {{"sub/config.h", "#include \"../above.h\"\n#define GAIN 2\n"}};
    kcache_request request = naming(
        request_for("#include \"beside.h\"\n#include \"sub/config.h\"\n#include <angled.h>\n"
                    "template <class T, int M> __global__ void scale(T *p) { *p *= GAIN * M; }\n"
                    "__global__ void plain(char c, double d) { int unused; }\n",
                    WORDS("-I", "inc", "-default-device", "-c")),
        WORDS("scale<word, N>", "scale<float, 1>(float *)", "&total<int>", "plain"));
    request.name = "src/k.cu";
    request.headers = headers, request.header_count = 1;
    request.flags = KCACHE_REQUEST_NVCC;

    const kcache_module *module = must_compile(daemon->client, request);
    assert_origin(module, "compiled");
    assert_string_equal(kcache_module_lowered_name(module, "scale<word, N>"),
                        "_Z5scaleIjLi3EEvPT_");
    assert_string_equal(kcache_module_lowered_name(module, "&total<int>"), "_Z5totalIiE");
    assert_int_equal(kcache_module_kernel_count(module), 3);
    assert_string_equal(kcache_module_global(module, 0, NULL, NULL), "total<int>");
    assert_null(kcache_module_global(module, 1, NULL, NULL));
    const kcache_kernel *kernel = NULL;
    assert_ok(kcache_module_find_kernel(module, "plain", &kernel));
    assert_int_equal(kernel->params[1].offset, 8);
    assert_contains(kcache_module_log(module, NULL), "src/k.cu(5): warning");
    assert_string_equal(kcache_module_header(module, 0), "sub/config.h");

    const kcache_module *again = must_compile(daemon->client, request);
    assert_origin(again, "memory");
    assert_string_equal(kcache_module_id(again), kcache_module_id(module));
    assert_string_equal(kcache_module_log(again, NULL), kcache_module_log(module, NULL));
    assert_no_workspace_is_left();

    write_text("src/beside.h", "#include \"sub/config.h\"\n");
    write_text("src/sub/config.h", "");
    request.source = "#include \"beside.h\"\n", request.kernel_count = 0;
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_INVALID)->message,
                    "src/sub/config.h in place of the in-memory header");
}

TEST(a_batch_gives_each_request_the_compiler_that_it_asks_for) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    const char *host_code = case_text("host_main.cu");
    kcache_request requests[] = {
        with_flags(request_for(case_text("which_arch.cu"), WORDS("-gencode", "arch=compute_80,"
                                                                             "code=sm_90")),
                   KCACHE_REQUEST_NVCC),
        request_for(host_code, NULL),
        with_flags(request_for(host_code, NULL), KCACHE_REQUEST_AUTO),
        with_flags(request_for(case_text("saxpy.cu"), NULL), KCACHE_REQUEST_AUTO),
        with_flags(naming(request_for(case_text("only_template.cu"), NULL), WORDS("wipe<nothing>")),
                   KCACHE_REQUEST_NVCC),
        with_flags(request_for("", NULL), KCACHE_REQUEST_NVCC | KCACHE_REQUEST_RAW),
    };
    requests[2].arch = "compute_90";
    requests[2].any_names = WORDS("fill"), requests[2].any_name_count = 1;
    kcache_module *modules[COUNT_OF(requests)];
    kcache_error *errors[COUNT_OF(requests)];
    kcache_compile_many(daemon->client, requests, COUNT_OF(requests), modules, errors);

    require(modules[0] && errors[1] && modules[2] && modules[3] && errors[4] && errors[5]);
    assert_string_equal(kcache_module_arch(modules[0]), "sm_90");
    assert_string_equal(kcache_module_kernel(modules[0], 0)->name, "ampere");
    assert_contains(errors[1]->message, "KCACHE_REQUEST_AUTO");
    assert_string_equal(kcache_module_kernel(modules[2], 0)->symbol, "_Z4fillPi");
    assert_null(kcache_module_output(modules[2], KCACHE_OUTPUT_CUBIN, NULL));
    assert_string_equal(kcache_module_log(modules[3], NULL), "");
    assert_int_equal(errors[4]->code, KCACHE_ERROR_NOT_FOUND);
    assert_contains(errors[4]->log, "cannot instantiate wipe<nothing>: identifier \"nothing\"");
    assert_int_equal(errors[5]->code, KCACHE_ERROR_INVALID);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        kcache_module_free(modules[i]);
        kcache_error_free(errors[i]);
    }
}

static void restore_sigchld(void *unused) {
    (void)unused;
    signal(SIGCHLD, SIG_DFL);
}

TEST(a_host_that_ignores_its_children_gets_modules_and_errors) {
    need_nvcc();
    struct daemon *daemon = daemon_start("a", NULL);
    use_launcher();
    at_end(restore_sigchld, NULL);
    signal(SIGCHLD, SIG_IGN);
    kcache_request request =
        with_flags(request_for("__global__ void k() {}", NULL), KCACHE_REQUEST_NVCC);
    assert_int_equal(kcache_module_kernel_count(must_compile(daemon->client, request)), 1);
    request.source = "oops";
    assert_contains(must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->message, "k.cu(1)");
}

TEST(the_time_out_ends_nvcc) {
    struct daemon *daemon = daemon_start("a", NULL);
    use_own_temporary_folder();
    use_launcher();
    kcache_request request = with_flags(request_for("", NULL), KCACHE_REQUEST_NVCC);
    setenv("KCACHE_NVCC", scratch_path("nvcc"), 1);
    /* This has the daemon's part cached, so that the time-out falls within nvcc's run. */
    must_fail(daemon->client, request, KCACHE_ERROR_TOOLKIT);
    write_text("nvcc", "#!/bin/sh\ntrap '' TERM\nsleep 600\n");
    chmod("nvcc", 0755);
    must_fail(client_for(daemon->socket, 300), request, KCACHE_ERROR_TIMEOUT);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), 0);
    assert_no_workspace_is_left();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_source_in_memory_has_its_headers_and_names_and_then_hits),
        SCRATCH_TEST(a_batch_gives_each_request_the_compiler_that_it_asks_for),
        SCRATCH_TEST(a_host_that_ignores_its_children_gets_modules_and_errors),
        SCRATCH_TEST(the_time_out_ends_nvcc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
