/* On a real GPU: kernels that another process compiled, run here and checked against the CPU. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/daemon.h"

enum { SKIPPED = 77 };

static struct {
    int (*cuInit)(unsigned);
    int (*cuDevicePrimaryCtxRetain)(void **, int);
    int (*cuCtxSetCurrent)(void *);
    int (*cuDeviceGetAttribute)(int *, int, int);
    int (*cuMemAlloc_v2)(uint64_t *, size_t);
    int (*cuMemcpyHtoD_v2)(uint64_t, const void *, size_t);
    int (*cuMemcpyDtoH_v2)(void *, uint64_t, size_t);
    int (*cuStreamCreate)(void **, unsigned);
    int (*cuStreamSynchronize)(void *);
    int (*cuFuncGetAttribute)(int *, int, void *);
    int (*cuFuncGetParamInfo)(void *, size_t, size_t *, size_t *);
} cuda;

static void *context;

static const char *why_no_gpu(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define BIND(name) (*(void **)&cuda.name = dlsym(library, #name))
    if (!library)
        return "there is no NVIDIA driver (libcuda.so.1)";
    if (!BIND(cuInit) || !BIND(cuDevicePrimaryCtxRetain) || !BIND(cuCtxSetCurrent) ||
        !BIND(cuDeviceGetAttribute) || !BIND(cuMemAlloc_v2) || !BIND(cuMemcpyHtoD_v2) ||
        !BIND(cuMemcpyDtoH_v2) || !BIND(cuStreamCreate) || !BIND(cuStreamSynchronize) ||
        !BIND(cuFuncGetAttribute) || !BIND(cuFuncGetParamInfo))
        return "the NVIDIA driver is older than CUDA 12.4";
    if (cuda.cuInit(0) || cuda.cuDevicePrimaryCtxRetain(&context, 0) ||
        cuda.cuCtxSetCurrent(context))
        return "the NVIDIA driver shows no usable GPU";
    return NULL;
}

static uint64_t upload(const void *data, size_t size) {
    uint64_t address = 0;
    assert_int_equal(cuda.cuMemAlloc_v2(&address, size), 0);
    assert_int_equal(cuda.cuMemcpyHtoD_v2(address, data, size), 0);
    return address;
}

static void download(void *data, uint64_t address, size_t size) {
    assert_int_equal(cuda.cuMemcpyDtoH_v2(data, address, size), 0);
}

static struct daemon *start_on_gpu(void) {
    return daemon_start("a", WORDS("--device", "0"));
}

static kcache_request for_this_gpu(const char *source, const char *const *options) {
    kcache_request request = request_for(source, options);
    request.arch = NULL;
    return request;
}

static void unload(void *instance) {
    kcache_unload(instance);
}

static kcache_instance *load(const kcache_module *module, uint32_t flags) {
    kcache_instance *instance = NULL;
    assert_ok(kcache_load(module, flags, &instance));
    return at_end(unload, instance);
}

static const kcache_function *function_of(kcache_instance *instance, const char *name) {
    const kcache_function *function = NULL;
    assert_ok(kcache_get_function(instance, name, &function));
    return function;
}

static kcache_launch_config shape(uint32_t blocks, uint32_t threads) {
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    config.grid[0] = blocks;
    config.block[0] = threads;
    return config;
}

static const char *compile_elsewhere(const char *name) {
    write_text("k.cu", case_text(name));
    const cJSON *result =
        finish_compile(process_start(WORDS(built("kcache"), "compile", "k.cu", "--json")));
    assert_string_equal(json_string(result, "origin"), "compiled");
    return json_string(result, "id");
}

static kcache_instance *load_by_id(const struct daemon *daemon, const char *id) {
    kcache_module *module = NULL;
    assert_ok(kcache_open(daemon->client, id, &module));
    kcache_instance *instance = load(module, 0);
    kcache_module_free(module);
    return instance;
}

static void check_saxpy(kcache_instance *instance, bool is_packed) {
    enum { COUNT = 100000 };
    static float x[COUNT], y[COUNT], result[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = (float)(i % 1000);
        y[i] = (float)(i % 77);
    }
    struct {
        float a;
        uint64_t x, y;
        int n;
    } args = {2.5F, upload(x, sizeof x), upload(y, sizeof y), COUNT};
    kcache_launch_config config = shape((COUNT + 255) / 256, 256);
    const kcache_function *saxpy = function_of(instance, "saxpy");
    assert_int_equal(cuda.cuStreamCreate(&config.stream, 0), 0);
    if (is_packed)
        assert_ok(kcache_launch_packed(saxpy, &config, &args, sizeof args));
    else
        assert_ok(kcache_launch(saxpy, &config, (void *[]){&args.a, &args.x, &args.y, &args.n}, 4));
    assert_int_equal(cuda.cuStreamSynchronize(config.stream), 0);
    download(result, args.y, sizeof result);
    for (int i = 0; i < COUNT; i++)
        assert_true(result[i] == 2.5F * x[i] + y[i]);
}

TEST(saxpy_runs_with_an_argument_array_and_packed) {
    struct daemon *daemon = start_on_gpu();
    check_saxpy(load_by_id(daemon, compile_elsewhere("saxpy.cu")), false);
    daemon_kill(daemon);
    const kcache_module *hit =
        must_compile(start_on_gpu()->client, for_this_gpu(case_text("saxpy.cu"), NULL));
    assert_origin(hit, "disk");
    check_saxpy(load(hit, KCACHE_LOAD_FRESH), true);
}

static int compare_ints(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

TEST(cub_sort_sorts) {
    int keys[512], sorted[512];
    uint64_t seed = 6;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = (int)random_below(&seed, 2000000) - 1000000;
    struct daemon *daemon = start_on_gpu();
    kcache_instance *instance = load_by_id(daemon, compile_elsewhere("cub_sort.cu"));
    uint64_t data = upload(keys, sizeof keys);
    kcache_launch_config config = shape(1, 128);
    assert_ok(kcache_launch(function_of(instance, "s"), &config, (void *[]){&data}, 1));
    download(sorted, data, sizeof sorted);
    qsort(keys, COUNT_OF(keys), sizeof *keys, compare_ints);
    assert_memory_equal(sorted, keys, sizeof keys);
}

TEST(the_default_arch_is_the_gpus_and_ptx_runs_too) {
    enum { MAJOR = 75, MINOR = 76 };
    struct daemon *daemon = start_on_gpu();
    int major = 0, minor = 0;
    cuda.cuDeviceGetAttribute(&major, MAJOR, 0);
    cuda.cuDeviceGetAttribute(&minor, MINOR, 0);
    kcache_request request = for_this_gpu(case_text("saxpy.cu"), NULL);
    const char *arch = text("sm_%d%d", major, minor);
    assert_string_equal(kcache_module_arch(must_compile(daemon->client, request)), arch);
    request.arch = "compute_75";
    check_saxpy(load(must_compile(daemon->client, request), 0), true);

    kcache_instance *instance = NULL;
    request.arch = major == 8 ? "sm_90" : "sm_80";
    assert_int_equal(kcache_load(must_compile(daemon->client, request), 0, &instance),
                     KCACHE_ERROR_DRIVER);
    assert_contains(kcache_last_error()->message, text("GPU is %s", arch));
}

TEST(an_edited_header_changes_what_runs) {
    struct daemon *daemon = start_on_gpu();
    kcache_launch_config config = shape(1, 1);
    for (int round = 0; round < 4; round++) {
        int value = 10, gain = round % 2 ? 3 : 5;
        write_text("gain.h", text("#define GAIN %d\n", gain));
        const kcache_module *module =
            must_compile(daemon->client, for_this_gpu(case_text("header_gain.cu"), NULL));
        uint64_t data = upload(&value, sizeof value);
        assert_ok(
            kcache_launch(function_of(load(module, 0), "amplify"), &config, (void *[]){&data}, 1));
        download(&value, data, sizeof value);
        assert_int_equal(value, 10 * gain);
    }
}

static unsigned read_tally(kcache_instance *instance) {
    uint64_t address = 0;
    unsigned tally = 0;
    assert_ok(kcache_get_global(instance, "tally", &address, NULL));
    download(&tally, address, sizeof tally);
    return tally;
}

TEST(globals_are_found_by_their_source_names) {
    const kcache_module *module =
        must_compile(start_on_gpu()->client, for_this_gpu(case_text("globals.cu"), NULL));
    kcache_instance *instance = load(module, 0);
    const float weights[8] = {0, 0, 40};
    const int two = 2;
    const struct {
        const char *name;
        const void *value;
        size_t size;
    } globals[] = {
        {"weights", weights, sizeof weights}, {"cfg::mode", &two, 4}, {"both_sides", &two, 4}};
    uint64_t address = 0;
    for (size_t i = 0; i < COUNT_OF(globals); i++) {
        size_t size = 0;
        assert_ok(kcache_get_global(instance, globals[i].name, &address, &size));
        assert_int_equal(size, globals[i].size);
        assert_int_equal(cuda.cuMemcpyHtoD_v2(address, globals[i].value, size), 0);
    }
    float result = 0;
    uint64_t out = upload(&result, sizeof result);
    kcache_launch_config config = shape(1, 4);
    assert_ok(kcache_launch(function_of(instance, "count"), &config, (void *[]){&out}, 1));
    download(&result, out, sizeof result);
    assert_true(result == 42);
    assert_int_equal(read_tally(load(module, 0)), 9);
    assert_int_equal(read_tally(load(module, KCACHE_LOAD_FRESH)), 5);
    assert_int_equal(kcache_get_global(instance, "absent", &address, NULL), KCACHE_ERROR_NOT_FOUND);
}

TEST(kernels_run_under_their_source_names) {
    kcache_request request = for_this_gpu(case_text("names.cu"), NULL);
    request.kernels = WORDS("img::blur<int, 3>");
    request.kernel_count = 1;
    kcache_instance *instance = load(must_compile(start_on_gpu()->client, request), 0);
    const char *const *names = WORDS("hidden", "filelocal", "img::blur<int,3>");
    const int results[] = {1, 2, 6};
    int value = 0;
    uint64_t data = upload(&value, sizeof value);
    kcache_launch_config config = shape(1, 1);
    for (size_t i = 0; names[i]; i++) {
        assert_ok(kcache_launch(function_of(instance, names[i]), &config, (void *[]){&data}, 1));
        download(&value, data, sizeof value);
        assert_int_equal(value, results[i]);
    }
}

TEST(large_dynamic_shared_memory_needs_no_opt_in) {
    kcache_request request = for_this_gpu(case_text("smem.cu"), WORDS("-DWORDS=1024"));
    const kcache_function *stage =
        function_of(load(must_compile(start_on_gpu()->client, request), 0), "stage");
    kcache_launch_config config = shape(1, 1);
    uint64_t data = 0;
    /* With the static 4 KiB, both are past the default limit. */
    for (size_t kib = 48; kib <= 80; kib += 32) {
        int values[] = {30, 12, 0, 0};
        data = upload(values, sizeof values);
        config.shared_bytes = kib << 10;
        assert_ok(kcache_launch(stage, &config, (void *[]){&data}, 1));
        download(values, data, sizeof values);
        assert_int_equal(values[0], 42);
    }
    config.shared_bytes = 1 << 20;
    assert_int_equal(kcache_launch(stage, &config, (void *[]){&data}, 1), KCACHE_ERROR_INVALID);
    assert_contains(kcache_last_error()->message, "this GPU leaves it");
}

static void assert_attribute(void *function, int attribute, uint32_t expected) {
    int value = -1;
    assert_int_equal(cuda.cuFuncGetAttribute(&value, attribute, function), 0);
    assert_int_equal(value, expected);
}

TEST(the_kernel_table_agrees_with_the_driver) {
    enum { MAX_THREADS = 0, SHARED_BYTES = 1, LOCAL_BYTES = 3, REGISTERS = 4 };
    const char *source = text("%s%s#define WORDS 100\n%s struct Big { char c[5000]; };\n"
                              "__global__ void big(int *p, Big b) { int own[64];\n"
                              "for (int i = 0; i < p[0]; i++) own[i] = b.c[i]; *p = own[p[1]]; }",
                              case_text("cub_sort.cu"), case_text("args.cu"), case_text("smem.cu"));
    const kcache_module *module = must_compile(start_on_gpu()->client, for_this_gpu(source, NULL));
    kcache_instance *instance = load(module, 0);
    assert_int_equal(kcache_module_kernel_count(module), 4);
    const kcache_kernel *kernel;
    for (size_t i = 0; (kernel = kcache_module_kernel(module, i)); i++) {
        void *function = kcache_function_handle(function_of(instance, kernel->symbol));
        size_t offset = 0, size = 0;
        assert_attribute(function, REGISTERS, kernel->registers);
        assert_attribute(function, SHARED_BYTES, kernel->shared_bytes);
        assert_attribute(function, LOCAL_BYTES, kernel->local_bytes);
        if (kernel->max_threads)
            assert_attribute(function, MAX_THREADS, kernel->max_threads);
        for (size_t j = 0; j < kernel->param_count; j++) {
            assert_int_equal(cuda.cuFuncGetParamInfo(function, j, &offset, &size), 0);
            assert_true(offset == kernel->params[j].offset && size == kernel->params[j].size);
        }
        assert_int_not_equal(cuda.cuFuncGetParamInfo(function, kernel->param_count, &offset, &size),
                             0);
    }
}

enum { THREADS = 8, ROUNDS = 50 };
static uint64_t shared_counter;

static void *load_and_add(void *module) {
    kcache_launch_config config = shape(1, 1);
    kcache_instance *instance = NULL;
    const kcache_function *add = NULL;
    if (kcache_load(module, 0, &instance) != KCACHE_ERROR_DRIVER || cuda.cuCtxSetCurrent(context))
        return "loaded without a context";
    for (int round = 0; round < ROUNDS; round++) {
        if (kcache_load(module, 0, &instance) || kcache_get_function(instance, "add", &add) ||
            kcache_launch(add, &config, (void *[]){&shared_counter}, 1) ||
            cuda.cuStreamSynchronize(NULL))
            return "a call failed";
        kcache_unload(instance);
    }
    return NULL;
}

TEST(threads_load_launch_and_unload_one_module) {
    const kcache_module *module =
        must_compile(start_on_gpu()->client,
                     for_this_gpu("__global__ void add(int *p) { atomicAdd(p, 1); }", NULL));
    pthread_t threads[THREADS];
    int count = 0;
    shared_counter = upload(&count, sizeof count);
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, load_and_add, (void *)module);
    for (size_t i = 0; i < THREADS; i++) {
        void *failure = NULL;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
    download(&count, shared_counter, sizeof count);
    assert_int_equal(count, THREADS * ROUNDS);
}

static void run_on(const kcache_module *module, const char *name, int *values, size_t size) {
    uint64_t data = upload(values, size);
    kcache_launch_config config = shape(1, 1);
    assert_ok(kcache_launch(function_of(load(module, 0), name), &config, (void *[]){&data}, 1));
    download(values, data, size);
}

TEST(a_kernel_launches_a_kernel) {
    struct daemon *daemon = start_on_gpu();
    const char *const *const option_sets[] = {NULL, WORDS("-rdc=true", "-lcudadevrt"),
                                              WORDS("-dlto")};
    for (size_t i = 0; i < COUNT_OF(option_sets); i++) {
        int values[9] = {0};
        run_on(must_compile(daemon->client,
                            for_this_gpu(case_text("nested_launch.cu"), option_sets[i])),
               "root", values, sizeof values);
        assert_memory_equal(values, ((int[9]){7, 7, 7, 7, 7, 7, 7, 7, 0}), sizeof values);
    }
}

TEST(two_units_link_and_run_with_and_without_lto) {
    struct daemon *daemon = start_on_gpu();
    const char *definition = case_text("extern_def.cu");
    for (int is_lto = 0; is_lto < 2; is_lto++) {
        kcache_request request =
            for_this_gpu(case_text("extern_call.cu"), is_lto ? WORDS("-dlto") : NULL);
        request.links = &(kcache_link_input){"extern_def.cu", definition, strlen(definition)};
        request.link_count = 1;
        int value = 9;
        run_on(must_compile(daemon->client, request), "caller", &value, sizeof value);
        assert_int_equal(value, 45);
    }
}

TEST(cutlass_entry_greets) {
    const char *cutlass = getenv("KCACHE_TEST_CUTLASS");
    if (!cutlass)
        skip();
    const kcache_module *module = must_compile(
        start_on_gpu()->client,
        for_this_gpu(case_text("cutlass_entry.cu"),
                     WORDS(text("-I\"%s\"", cutlass), "--std=c++20", "--restrict", "--dopt=on")));
    const kcache_function *greet = function_of(load(module, 0), "greet");
    kcache_launch_config config = shape(2, 32);
    fflush(stdout);
    CLEANUP(fd_close) int saved = dup(STDOUT_FILENO), capture = creat("printed", 0644);
    dup2(capture, STDOUT_FILENO);
    bool has_failed = kcache_launch(greet, &config, NULL, 0) || cuda.cuStreamSynchronize(NULL);
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    assert_false(has_failed);
    assert_span_is(read_bytes("printed"), "hello\n");
}

TEST(each_any_name_runs_under_its_own_name) {
    struct daemon *daemon = start_on_gpu();
    for (const char *const *name = WORDS("kernel_a1", "k_77f3"); *name; name++) {
        kcache_request request =
            for_this_gpu(text("__global__ void %s(int *p) { *p += 4; }", *name), NULL);
        request.any_names = name;
        request.any_name_count = 1;
        int value = 1;
        run_on(must_compile(daemon->client, request), *name, &value, sizeof value);
        assert_int_equal(value, 5);
    }
    assert_int_equal(status_count(daemon, "compiles"), 1);
}

TEST(the_stand_ins_compute_what_the_standard_says) {
    int results[8] = {3, 4};
    run_on(must_compile(start_on_gpu()->client, for_this_gpu(case_text("stand_ins.cu"), NULL)),
           "use", results, sizeof results);
    assert_memory_equal(results, ((int[8]){5, 81, 3, 4, 8, 1, 314, 2}), sizeof results);
}

TEST(a_reference_parameter_takes_a_buffer) {
    const kcache_module *module =
        must_compile(start_on_gpu()->client, for_this_gpu(case_text("wrong_name.cu"), NULL));
    float in[] = {1, 9}, v[] = {2, 2}, limit = 10;
    uint64_t args[] = {upload(&(int){2}, 4), upload(in, sizeof in), upload(v, sizeof v),
                       upload(&limit, 4)};
    kcache_launch_config config = shape(1, 32);
    assert_ok(kcache_launch_packed(function_of(load(module, 0), "integrate_half_reset"), &config,
                                   args, sizeof args));
    download(v, args[2], sizeof v);
    assert_true(v[0] == 3 && v[1] == 0);
}

TEST(ptx_newer_than_the_driver_is_explained) {
    const char ptx[] =
        "// Cuda compilation tools, release 99.1, V99.1.1\n.version 9.9\n.target sm_75\n"
        ".address_size 64\n.visible .entry k() { ret; }\n";
    kcache_module *module = NULL;
    kcache_instance *instance = NULL;
    assert_ok(kcache_import(start_on_gpu()->client,
                            &(kcache_link_input){"new.ptx", ptx, sizeof ptx - 1}, &module));
    kcache_code code = kcache_load(module, 0, &instance);
    kcache_module_free(module);
    assert_int_equal(code, KCACHE_ERROR_DRIVER);
    assert_contains(kcache_last_error()->message,
                    "PTX 9.9 from CUDA 99.1, and the driver knows only that of CUDA 1");
}

TEST(a_client_finds_its_gpus_system_daemon_without_cuda) {
    daemon_start("system/0-none", NULL);
    struct daemon *own = daemon_start("system/1-gpu", WORDS("--device", "0"));
    unsetenv("KCACHE_SOCKET");
    const struct process *status = run(WORDS(built("kcache"), "status", "--json"));
    assert_string_equal(json_string(parse_json(status->out), "socket"), own->socket);
}

TEST(the_example_runs) {
    if (access(built("saxpy-example"), X_OK) != 0)
        skip();
    start_on_gpu();
    const struct process *example = run(WORDS(built("saxpy-example")));
    assert_contains(text("%s%s", example->out, example->err), "= [12 24 36 48]");
}

/* The table of PTX for an earlier arch has other offsets than this GPU's driver uses. */
TEST(an_aligned_parameter_arrives_packed_from_ptx_of_any_arch) {
    struct daemon *daemon = start_on_gpu();
    const char *source = case_text("aligned_parameter.cu");
    const char *own = kcache_module_arch(must_compile(daemon->client, for_this_gpu(source, NULL)));
    for (const char *const *arch = WORDS("compute_75", text("compute_%s", own + 3), own); *arch;
         arch++) {
        const kcache_module *module =
            must_compile(daemon->client, for_this_gpu(source, WORDS(text("-arch=%s", *arch))));
        const kcache_param *params = kcache_module_kernel(module, 0)->params;
        const kcache_function *function = function_of(load(module, 0), "k");
        kcache_launch_config config = shape(1, 1);
        float result = 0;
        uint64_t map[16] = {1, 2}, out = upload(&result, sizeof result);
        char packed[256] = {0};
        memcpy(packed + params[0].offset, map, sizeof map);
        memcpy(packed + params[1].offset, &out, sizeof out);
        assert_ok(kcache_launch_packed(function, &config, packed, params[1].offset + sizeof out));
        download(&result, out, sizeof result);
        assert_true(result == 2);
        size_t offset = 0, size = 0;
        cuda.cuFuncGetParamInfo(kcache_function_handle(function), 1, &offset, &size);
        assert_true(offset == params[1].offset || strcmp(*arch, "compute_75") == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(saxpy_runs_with_an_argument_array_and_packed),
        SCRATCH_TEST(cub_sort_sorts),
        SCRATCH_TEST(the_default_arch_is_the_gpus_and_ptx_runs_too),
        SCRATCH_TEST(an_edited_header_changes_what_runs),
        SCRATCH_TEST(globals_are_found_by_their_source_names),
        SCRATCH_TEST(kernels_run_under_their_source_names),
        SCRATCH_TEST(large_dynamic_shared_memory_needs_no_opt_in),
        SCRATCH_TEST(the_kernel_table_agrees_with_the_driver),
        SCRATCH_TEST(threads_load_launch_and_unload_one_module),
        SCRATCH_TEST(a_kernel_launches_a_kernel),
        SCRATCH_TEST(two_units_link_and_run_with_and_without_lto),
        SCRATCH_TEST(cutlass_entry_greets),
        SCRATCH_TEST(each_any_name_runs_under_its_own_name),
        SCRATCH_TEST(the_stand_ins_compute_what_the_standard_says),
        SCRATCH_TEST(a_reference_parameter_takes_a_buffer),
        SCRATCH_TEST(an_aligned_parameter_arrives_packed_from_ptx_of_any_arch),
        SCRATCH_TEST(ptx_newer_than_the_driver_is_explained),
        SCRATCH_TEST(a_client_finds_its_gpus_system_daemon_without_cuda),
        SCRATCH_TEST(the_example_runs),
    };
    const char *reason = why_no_gpu();
    if (reason) {
        printf("The gpu suite is skipped: %s.\n", reason);
        return SKIPPED;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
