/*
 * Fails the library's first allocation, then its second, and so on until a run needs no more than
 * it got: once with that one failure alone, and once with all later ones failing too. Each call
 * must give its right result or KCACHE_ERROR_MEMORY. ASan watches for the rest.
 */
#include <errno.h>
#include <stdlib.h>

#include "tests/support/launching.h"

static struct {
    size_t count, first_failure; /* first_failure is 0 outside a run */
    bool keeps_failing;
} allocations;

static bool fails(void) {
    if (allocations.first_failure == 0)
        return false;
    bool is_failure = ++allocations.count == allocations.first_failure ||
                      (allocations.keeps_failing && allocations.count > allocations.first_failure);
    if (is_failure)
        errno = ENOMEM;
    return is_failure;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
char *__real_strdup(const char *old), *__wrap_strdup(const char *old);

void *__wrap_malloc(size_t size) {
    return fails() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails() ? NULL : __real_realloc(old, size);
}

char *__wrap_strdup(const char *old) {
    return fails() ? NULL : __real_strdup(old);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Stops failing allocations before it reports, as a failed assertion allocates too. */
#define expect_that(condition)                                                                     \
    do {                                                                                           \
        size_t failure = allocations.first_failure;                                                \
        if (!(condition)) {                                                                        \
            allocations.first_failure = 0;                                                         \
            fail_msg("with allocation %zu failing, not %s; the last error: %s", failure,           \
                     #condition, kcache_last_error()->message);                                    \
        }                                                                                          \
    } while (0)

static bool did(kcache_code code) {
    expect_that(code == KCACHE_OK || code == KCACHE_ERROR_MEMORY);
    return code == KCACHE_OK;
}

static void fail_each_allocation(void (*use)(kcache_client *)) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    options.frozen_folders = scratch_path("frozen");
    for (int keeps_failing = 0; keeps_failing < 2; keeps_failing++) {
        size_t failure = 0; /* the first run fails nothing, so that the daemon has every result */
        do {
            kcache_client *client = NULL;
            allocations.count = 0;
            allocations.keeps_failing = keeps_failing;
            allocations.first_failure = failure;
            if (did(kcache_connect(&options, &client)))
                use(client);
            kcache_disconnect(client);
            allocations.first_failure = 0;
        } while (allocations.count >= failure++);
        assert_true(failure > 10);
    }
}

static void require_kernel(const kcache_module *module, const char *name, const char *signature) {
    const kcache_kernel *kernel = NULL;
    if (did(kcache_module_find_kernel(module, name, &kernel)))
        expect_that(strcmp(kernel->signature, signature) == 0);
    kcache_code code = kcache_module_find_kernel(module, "absent", &kernel);
    expect_that(code == KCACHE_ERROR_NOT_FOUND || code == KCACHE_ERROR_MEMORY);
}

/* The module's lists are long enough to be indexed. The second request is a repeat. */
static void compile_with_headers(kcache_client *client) {
    kcache_request request =
        request_for("#include <a.h>\n#include <b.h>\n#include \"memory.h\"\n"
                    "template <int N> __global__ void k(TYPE) {}\n"
                    "template <int N> void *all() { k<N>; return all<N - 1>(); }\n"
                    "template <> void *all<0>() { return 0; }\n"
                    "__global__ void many() { all<40>(); }",
                    WORDS("-optf", "options", "-O3"));
    request.headers = &(kcache_header){"memory.h", "#define TYPE short"};
    request.header_count = 1;
    request.kernels = WORDS("k<77>");
    request.kernel_count = 1;
    for (int i = 0; i < 2; i++) {
        kcache_module *module = NULL, *opened = NULL;
        if (!did(kcache_compile(client, &request, &module)))
            continue;
        expect_that(strcmp(kcache_module_lowered_name(module, "k<77>"), "_Z1kILi77EEvs") == 0);
        expect_that(kcache_module_header(module, 2) && !kcache_module_header(module, 3));
        require_kernel(module, "k<77>", "k<77>(short)");
        if (did(kcache_open(client, kcache_module_id(module), &opened)))
            require_kernel(opened, "many", "many()");
        kcache_module_free(opened);
        kcache_module_free(module);
    }
}

TEST(compiling_with_headers) {
    daemon_start("a", NULL);
    write_text("options", "-Ifrozen -Iplain");
    write_text("frozen/a.h", "");
    write_text("plain/b.h", "");
    fail_each_allocation(compile_with_headers);
}

/* The first request's any-name is replaced, the second is tried again without replacing it, the
 * third does not compile, and the last is linked. */
static void compile_batch(kcache_client *client) {
    static const char callee[] = "__device__ void f() {}";
    kcache_request requests[] = {
        request_for("__global__ void gen_1(int) {}", WORDS("-O3")),
        request_for("#include \"gen.h\"\n__global__ void gen_1(char) {}\n"
                    "__device__ void use() { USE; }",
                    NULL),
        request_for("wrong gen_1", WORDS("-O3")),
        request_for("__device__ void f(); __global__ void gen_1() { f(); }", NULL)};
    const char *signatures[] = {"gen_1(int)", "gen_1(char)", NULL, "gen_1()"};
    kcache_module *modules[COUNT_OF(requests)];
    kcache_error *errors[COUNT_OF(requests)];
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        static const char *const any_name = "gen_1";
        requests[i].any_names = &any_name;
        requests[i].any_name_count = 1;
    }
    requests[3].links = &(kcache_link_input){"f.cu", callee, sizeof callee - 1};
    requests[3].link_count = 1;
    expect_that(kcache_compile_many(client, requests, COUNT_OF(requests), modules, errors) != 0);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        expect_that(!modules[i] != !errors[i]);
        if (modules[i])
            require_kernel(modules[i], "gen_1", signatures[i]);
        else if (errors[i]->code != KCACHE_ERROR_MEMORY)
            expect_that(!signatures[i] && strstr(errors[i]->log, "wrong gen_1"));
        kcache_module_free(modules[i]);
        kcache_error_free(errors[i]);
    }
}

TEST(compiling_a_batch) {
    daemon_start("a", NULL);
    write_text("gen.h", "#define USE (void)&gen_1");
    fail_each_allocation(compile_batch);
}

static void launch(kcache_queue *queue, const kcache_module *module, uint64_t sum) {
    uint32_t value = 1;
    if (did(kcache_queue_upload(queue, sum, &value, sizeof value)) &&
        did(queue_fold(queue, module, sum, 2)) &&
        did(kcache_queue_download(queue, &value, sum, sizeof value)))
        expect_that(value == folded(1, 2));
}

static const char *launch_source;

static void use_executor(kcache_client *client) {
    static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { ret; }";
    kcache_request request = KCACHE_REQUEST_INIT;
    kcache_module *module = NULL, *imported = NULL;
    kcache_gpu *gpu = NULL;
    kcache_queue *queue = NULL;
    uint64_t sum = 0;
    void *host = NULL;
    char *json = NULL, *output = NULL;
    request.source = launch_source;
    if (did(kcache_status(client, &json)))
        expect_that(json[0] == '{');
    kcache_listing *listing = NULL;
    if (did(kcache_list(client, &(kcache_list_options){sizeof(kcache_list_options), "*", 1},
                        &listing)))
        expect_that(kcache_listing_count(listing) <= 1);
    kcache_listing_free(listing);
    if (did(kcache_import(client, &(kcache_link_input){"k.ptx", ptx, sizeof ptx - 1}, &imported)))
        require_kernel(imported, "k", "k");
    if (did(kcache_compile(client, &request, &module)) &&
        did(kcache_gpu_open(client, NULL, &gpu)) && did(kcache_queue_open(gpu, &queue)) &&
        did(kcache_alloc(gpu, 4, &sum))) {
        launch(queue, module, sum);
        did(kcache_host_alloc(gpu, 4, &host));
        did(kcache_gpu_take_output(gpu, &output, NULL));
        did(kcache_free(gpu, sum));
    }
    kcache_gpu_close(gpu);
    kcache_module_free(module);
    kcache_module_free(imported);
    free(json);
    free(output);
}

TEST(launching) {
    gpu_daemon_start(NULL);
    launch_source = case_text("launch.cu");
    fail_each_allocation(use_executor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(compiling_with_headers),
        SCRATCH_TEST(compiling_a_batch),
        SCRATCH_TEST(launching),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
