/* What a daemon with a partial toolkit advises fits that toolkit, and what it adds is taken up. */
#include <stdlib.h>

#include "tests/support/daemon.h"
#include "tests/support/toolkits.h"

static const char *advice_on(const struct daemon *daemon, const char *header) {
    kcache_request request = request_for(text("#include <%s>", header), NULL);
    return must_fail(daemon->client, request, KCACHE_ERROR_COMPILE)->message;
}

static const char *version_of(const struct daemon *daemon) {
    const char *version =
        json_string(cJSON_GetObjectItem(status_of(daemon->client), "toolkit"), "nvrtc_version");
    const char *minor = strchr(version, '.') + 1;
    return text("%.*s", (int)(minor + strcspn(minor, ".") - version), version);
}

TEST(each_kind_of_installation_gets_its_own_command) {
#define SITE "venv/lib/python3.12/site-packages"
    const char *library = real_library();
    make_toolkit(library, SITE "/nvidia/cu13/lib", SITE "/nvidia/cu13/include", 1);
    write_text(SITE "/pip/__init__.py", "");
    for (const char *const *file =
             WORDS("venv/bin/python", "venv/pyvenv.cfg", "conda/conda-meta/history");
         *file; file++)
        write_text(*file, "");
    make_toolkit(library, "conda/lib", "conda/targets/x86_64-linux/include", 1);
    make_toolkit(library, "plain/lib64", "plain/include", 1);

    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "venv"));
    assert_contains(advice_on(daemon, "cub/cub.cuh"),
                    text("run: %s -m pip install 'cuda-toolkit[cccl]==%s.*'",
                         scratch_path("venv/bin/python"), version_of(daemon)));
    assert_contains(advice_on(daemon_start("b", WORDS("--toolkit", "conda")), "curand_kernel.h"),
                    text("-p %s libcurand-dev cuda-version=", scratch_path("conda")));
    const char *advice = advice_on(daemon_start("c", WORDS("--toolkit", "plain")), "cuda_fp16.h");
    assert_contains(advice, "cuda-cudart-dev-");
    assert_lacks(advice, "pip");
}

/* This pip installs what the real one does for that package, and fails for any other. */
static const char pip[] = "#!/bin/sh -e\n"
                          "test \"$1 $2 $4\" = 'install --target cuda-toolkit[cccl]==12.8.*'\n"
                          "mkdir -p \"$3/nvidia/cuda_cccl/include/cub\"\n"
                          "echo >\"$3/nvidia/cuda_cccl/include/cub/cub.cuh\"\n";

TEST(following_the_advice_cures_a_running_daemon_on_cuda_12s_wheels) {
    const char *wheels = getenv("KCACHE_TEST_PYTHON");
    if (!wheels) {
        print_message("skipped: this needs KCACHE_TEST_PYTHON\n");
        skip();
    }
    make_toolkit(text("%s/12/nvidia/cuda_nvrtc/lib/", wheels), "it's here/nvidia/cuda_nvrtc/lib",
                 "it's here/nvidia/cuda_nvrtc/include", 1);
    write_text("bin/pip", pip);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "it's here"));
    const char *command = strstr(advice_on(daemon, "cub/cub.cuh"), "run: ");
    require(command);
    expect(run(WORDS("sh", "-c",
                     text("chmod +x bin/pip; export PATH=$PWD/bin:$PATH TMPDIR=$PWD; %s",
                          command + strlen("run: ")))),
           0);
    must_compile(daemon->client, request_for("#include <cub/cub.cuh>", NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_kind_of_installation_gets_its_own_command),
        SCRATCH_TEST(following_the_advice_cures_a_running_daemon_on_cuda_12s_wheels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
