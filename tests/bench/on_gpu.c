/* From source to a loaded function, beside CuPy, cuda.core and NVRTC's own cache. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/compile_bench.h"
#include "tests/support/launching.h"
#include "tests/support/plain_nvrtc.h"

#define DRIVER(name, types, ...) (__extension__(int(*) types) dlsym(driver, name))(__VA_ARGS__)

enum { REPEATS = 500, TURNS = 9 };

static void *driver;

static bool make_context(void) {
    void *context = NULL;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver && DRIVER("cuInit", (unsigned), 0) == 0 &&
           DRIVER("cuDevicePrimaryCtxRetain", (void **, int), &context, 0) == 0 &&
           DRIVER("cuCtxSetCurrent", (void *), context) == 0;
}

static kcache_instance *fetch_function(kcache_client *client, const char *source, uint32_t flags) {
    kcache_request request = KCACHE_REQUEST_INIT;
    kcache_module *module = NULL;
    kcache_instance *instance = NULL;
    const kcache_function *function = NULL;
    request.source = source;
    require(kcache_compile(client, &request, &module) == KCACHE_OK &&
            kcache_load(module, flags, &instance) == KCACHE_OK &&
            kcache_get_function(instance, "saxpy", &function) == KCACHE_OK);
    kcache_module_free(module);
    return instance;
}

static void print_kcache_times(const char *source, int count, uint32_t flags) {
    kcache_client *client = NULL;
    double started = now_us();
    require(kcache_connect(NULL, &client) == KCACHE_OK);
    fetch_function(client, source, 0);
    printf("%f", now_us() - started);
    for (int i = 1; i < count; i++) {
        started = now_us();
        kcache_instance *instance = fetch_function(client, source, flags);
        double us = now_us() - started;
        kcache_unload(instance);
        printf(" %f", us);
    }
}

static void print_nvrtc_times(const char *source, int count, const char *library, const char *arch,
                              bool uses_cache) {
    SCOPED_BUFFER(options);
    wire_list_add(&options, span_text(text("-arch=%s", arch)));
    for (int i = 0; i < count; i++) {
        SCOPED_BUFFER(encoded);
        struct module_body body;
        void *module = NULL, *function = NULL;
        double started = now_us();
        if (i == 0)
            plain_nvrtc_open(library, uses_cache);
        require(plain_nvrtc_compile(&(struct job_message){.source = span_text(source),
                                                          .name = span_text("k.cu"),
                                                          .options = buffer_span(&options)},
                                    &encoded) &&
                wire_decode(buffer_span(&encoded), &module_body_schema, &body) == 0 &&
                DRIVER("cuModuleLoadData", (void **, const void *), &module, body.cubin.data) ==
                    0 &&
                DRIVER("cuModuleGetFunction", (void **, void *, const char *), &function, module,
                       "saxpy") == 0);
        printf("%f ", now_us() - started);
    }
}

/* WAY SOURCE COUNT LIBRARY ARCH */
int be_fresh_process(char **arguments) {
    struct span way = span_text(arguments[0]);
    const char *source = read_bytes(arguments[1]).data;
    int count = (int)strtol(arguments[2], NULL, 10);
    require(make_context());
    if (span_strip(&way, "kcache"))
        print_kcache_times(source, count, way.size > 0 ? KCACHE_LOAD_FRESH : 0);
    else
        print_nvrtc_times(source, count, arguments[3], arguments[4], span_is(way, "nvrtc-cached"));
    return 0;
}

struct way {
    const char *name, *title;
    bool is_python;
    int count;
    struct buffer firsts, repeats;
    double first_us, repeat_us; /* 0 if it is not installed */
};

static bool take_turn(struct way *way, const cJSON *status, bool counts) {
    const char *source = case_path("saxpy.cu"), *count = text("%d", way->count);
    const struct process *process =
        way->is_python
            ? run(WORDS("python3", case_path("../bench/peers.py"), way->name, source, count))
            : run(WORDS(built("tests/bench"), "--fresh", way->name, source, count,
                        json_string(cJSON_GetObjectItem(status, "toolkit"), "library"),
                        json_string(cJSON_GetObjectItem(status, "gpu"), "arch")));
    if (way->is_python && (process->status == 127 || strstr(process->err, "ImportError") ||
                           strstr(process->err, "ModuleNotFoundError")))
        return false;
    char *rest = (char *)expect(process, 0);
    for (int i = 0; counts && i < way->count; i++)
        samples_add(i == 0 ? &way->firsts : &way->repeats, strtod(rest, &rest));
    return true;
}

static void compare(const char *name, double own_us, const struct way *peer, bool is_first,
                    double target) {
    if (peer->first_us == 0)
        results_skip(name, text("%s is not installed for python3", peer->title));
    else
        results_add((struct result){name, peer->title, own_us,
                                    is_first ? peer->first_us : peer->repeat_us,
                                    target > 0 ? TIMES_FASTER : NO_AIM, target});
}

void measure_on_gpu(struct daemon *daemon) {
    enum { KCACHE, FRESH, CUPY, CORE, NVRTC_CACHED, NVRTC };
    struct way ways[] = {{"kcache", .count = REPEATS},
                         {"kcache-fresh", .count = REPEATS},
                         {"cupy", "CuPy's disk cache", true, .count = REPEATS},
                         {"core", "cuda.core's file cache", true, .count = REPEATS},
                         {"nvrtc-cached", "NVRTC's own cache", .count = 6},
                         {"nvrtc", "NVRTC with no cache", .count = 6}};
    (void)daemon;
    if (!probe_finds_gpu()) {
        results_skip("Source to loaded function, beside CuPy, cuda.core and NVRTC's own cache",
                     "there is no GPU");
        return;
    }
    struct daemon *with_gpu = daemon_start("gpu", WORDS("--device", "0"));
    const cJSON *status = status_of(with_gpu->client);
    setenv("KCACHE_SOCKET", with_gpu->socket, 1);
    setenv("CUPY_CACHE_DIR", scratch_path("cupy-cache"), 1);
    setenv("CUDA_CACHE_PATH", scratch_path("nvrtc-cache"), 1);
    for (int turn = 0; turn <= TURNS; turn++) { /* the first fills the caches */
        for (struct way *way = ways; way < ways + COUNT_OF(ways); way++)
            way->count = way->count > 0 && take_turn(way, status, turn > 0) ? way->count : 0;
    }
    daemon_stop(with_gpu);
    for (struct way *way = ways; way < ways + COUNT_OF(ways); way++) {
        way->first_us = way->count > 0 ? samples_take_median(&way->firsts) : 0;
        way->repeat_us = way->count > 0 ? samples_take_median(&way->repeats) : 0;
    }
    const char *repeated = "Repeated request, source to loaded function",
               *first = "First kernel of a fresh process that has a context";
    compare(repeated, ways[KCACHE].repeat_us, &ways[CUPY], false, 3);
    compare(repeated, ways[KCACHE].repeat_us, &ways[CORE], false, 0);
    compare(repeated, ways[KCACHE].repeat_us, &ways[NVRTC_CACHED], false, 0);
    compare("The same with a fresh instance each time", ways[FRESH].repeat_us, &ways[CUPY], false,
            0);
    compare(first, ways[KCACHE].first_us, &ways[CUPY], true, 50);
    compare(first, ways[KCACHE].first_us, &ways[CORE], true, 0);
    compare(first, ways[KCACHE].first_us, &ways[NVRTC_CACHED], true, 500);
    compare(first, ways[KCACHE].first_us, &ways[NVRTC], true, 0);
}
