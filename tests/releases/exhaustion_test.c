/* The daemon stores compile errors, so nothing that a worker lacks may pass for one. */
#include "tests/releases/releases.h"

/* The front end, the optimizer's threads and ptxas each need memory of their own for this. */
static const char source[] =
    "template <int N> __device__ __noinline__ float f(float x) { return sinf(f<N - 1>(x)) * N; }\n"
    "template <> __device__ float f<0>(float x) { return x; }\n"
    "__device__ int table[1500000] = {1};\n"
    "__global__ void k(float *p) { *p = f<4>(*p) + table[threadIdx.x]; }\n";

TEST(too_little_memory_is_never_a_compile_error) {
    kcache_request request = request_for(source, WORDS("--split-compile=2"));
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        int failures = 0;
        kcache_code code = KCACHE_ERROR_LIMIT;
        for (int mib = 64; code != KCACHE_OK; mib += mib / 8) {
            require(mib < 4096);
            struct daemon *daemon =
                release_daemon("a", release, WORDS("--compile-memory", text("%dM", mib)));
            kcache_module *module = NULL;
            code = kcache_compile(daemon->client, &request, &module);
            if (code != KCACHE_OK && code != KCACHE_ERROR_LIMIT && code != KCACHE_ERROR_CRASH)
                fail_msg("with %d MiB: %s", mib, kcache_last_error()->message);
            failures += code == KCACHE_ERROR_LIMIT;
            kcache_module_free(module);
            daemon_stop(daemon);
        }
        assert_in_range(failures, 2, 100);
    }
}

TEST(only_a_fault_of_the_source_or_the_options_is_a_compile_error) {
    for (enum release release = 0; release < RELEASE_COUNT; release++) {
        struct daemon *daemon = release_daemon("a", release, NULL);
        must_fail(daemon->client, request_for("wrong", NULL), KCACHE_ERROR_COMPILE);
        must_fail(daemon->client, request_for("#include <absent.h>\n", NULL), KCACHE_ERROR_COMPILE);
        must_fail(daemon->client, request_for("__global__ void k() { asm(\"wrong;\"); }", NULL),
                  KCACHE_ERROR_COMPILE);
        must_fail(daemon->client, request_for(KERNEL, WORDS("--wrong")), KCACHE_ERROR_COMPILE);
        /* A worker that cannot write the listing says "cannot open", as it does of a missing
         * header. */
        assert_contains(must_fail(daemon->client,
                                  request_for(KERNEL, WORDS("-Xcudafe=--list=listing.txt")),
                                  KCACHE_ERROR_INVALID)
                            ->message,
                        "write a file");
        assert_contains(must_fail(daemon->client, request_for(KERNEL, WORDS("-Xptxas=--version")),
                                  KCACHE_ERROR_INVALID)
                            ->message,
                        "printed");
        daemon_stop(daemon);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(too_little_memory_is_never_a_compile_error),
        SCRATCH_TEST(only_a_fault_of_the_source_or_the_options_is_a_compile_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
