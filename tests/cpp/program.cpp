// Uses all of kcache.hpp. It runs on the fake driver under the sanitizers, and on a real GPU.
#include <cstdio>
#include <dlfcn.h>
#include <kcache.hpp>

namespace {

#define REQUIRE(...) require(bool(__VA_ARGS__), __LINE__, #__VA_ARGS__)
#define REQUIRE_THROWS(code, words, ...)                                                           \
    require_throws(KCACHE_ERROR_##code, words, __LINE__, [&] { (void)(__VA_ARGS__); })

void require(bool holds, int line, const char *claim) {
    if (!holds)
        throw std::logic_error("line " + std::to_string(line) + ": " + claim);
}

bool contains(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

template <class Action>
void require_throws(kcache_code code, const char *words, int line, const Action &action) {
    try {
        action();
    } catch (const kcache::error &error) {
        return require(error.code() == code && contains(error.what(), words), line, error.what());
    }
    require(false, line, "nothing was thrown");
}

template <class... T>
constexpr bool are_move_only = ((!std::is_copy_constructible_v<T> &&
                                 !std::is_copy_assignable_v<T> &&
                                 std::is_nothrow_move_constructible_v<T> &&
                                 std::is_nothrow_move_assignable_v<T>)&&...);
static_assert(are_move_only<kcache::client, kcache::module, kcache::outcome, kcache::result,
                            kcache::lease, kcache::listing, kcache::instance, kcache::gpu,
                            kcache::queue, kcache::buffer<int>, kcache::host_buffer<int>>);
static_assert(std::is_nothrow_copy_constructible_v<kcache::error>);

// tests/fake_driver/kernels.c does the same on the CPU.
const char kernels[] = R"(
struct Span { char tag; double lo; int n; };
__device__ unsigned tally = 5;
extern "C" {
__global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void mix(float *p, float a, Span s, char c) { *p = a + s.lo + s.n + c; }
__global__ void shape(unsigned *out) {
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared, 1};
    for (int i = 0; i < 8; i++) out[i] = all[i];
}
__global__ void say(int first, int count) {
    for (int i = 0; i < count; i++) printf("line %d\n", first + i);
}
__global__ void nothing() {}
})";

struct span {
    char tag;
    double lo;
    int n;
};

#ifndef __CUDACC__
struct dim3 {
    unsigned x, y, z;
};
#endif

using floats = std::vector<float>;
using words = std::vector<unsigned>;
using blobs = std::vector<kcache::blob>;

void a_request_owns_every_part() {
    kcache::client client;
    kcache::request request;
    request.source = std::string("#include \"gain.h\"\n__device__ int f();\n") +
                     "template <int N> __global__ void gen_1(TYPE *p) { *p = N * GAIN * f(); }";
    request.name = "own.cu";
    request.arch = "sm_80";
    request.options = {std::string("-DTYPE=") + "short"};
    request.headers = {{"gain.h", "#define GAIN " + std::to_string(2)}};
    request.kernels = {"gen_1<3>"};
    request.links = {{"f.cu", "__device__ int f() { return 1; }"}};
    request.any_names = {"gen_1"};
    request.flags = KCACHE_REQUEST_EXPLAIN;
    kcache::module module = client.compile(request);
    REQUIRE(module.kernel("gen_1<3>").signature == std::string("gen_1<3>(short*)"));
    REQUIRE(module.kernels().size() == 1 && module.arch() == "sm_80");
    REQUIRE(module.origin() == KCACHE_ORIGIN_COMPILED && module.compile_seconds() > 0);
    REQUIRE(contains(module.explanation(), "own.cu") && module.cubin().substr(1, 3) == "ELF");
    REQUIRE(module.output(KCACHE_OUTPUT_LTOIR).empty());
    REQUIRE(client.compile(request).origin() == KCACHE_ORIGIN_MEMORY);
    kcache::module opened = client.open(module.id());
    REQUIRE(opened.cubin() == module.cubin());

    kcache::module virtual_arch =
        client.compile({"__global__ void k() { int idle; }", "", "compute_80"});
    REQUIRE(contains(virtual_arch.log(), "idle"));
    kcache::module imported = client.import_image("k.ptx", virtual_arch.ptx());
    kcache::module linked =
        client.compile({"", "", "sm_80", {}, {}, {}, {{"k.ptx", std::string(virtual_arch.ptx())}}});
    REQUIRE(imported.kernels().size() == 1 && linked.kernels().size() == 1);
}

void an_error_has_its_code_sentence_and_log() {
    kcache::client client;
    REQUIRE_THROWS(COMPILE, "wrong.cu(1)", client.compile({"wrong", "wrong.cu"}));
    REQUIRE_THROWS(INVALID, "\"-DA\" has a NUL",
                   client.compile({"", "", "", {std::string("-DA\0B", 5)}}));
    REQUIRE_THROWS(NO_DAEMON, "absent", kcache::client({"absent", 100}));
    std::vector<kcache::outcome> outcomes = client.compile_many({{"wrong", "wrong.cu"}, {kernels}});
    REQUIRE(outcomes.size() == 2 && !outcomes[0] && outcomes[1] && !outcomes[1].failure());
    REQUIRE(contains(outcomes[0].failure()->log(), "wrong.cu(1): error"));
    REQUIRE_THROWS(COMPILE, "wrong.cu(1)", outcomes[0].value());
    kcache::module module = std::move(outcomes[1]).value();
    REQUIRE_THROWS(NOT_FOUND, "saxpy", module.kernel("saxpi"));
    REQUIRE_THROWS(INVALID, "moved from", outcomes[1].value().id());
    REQUIRE(client.compile_many({}).empty());
}

void a_keyed_result_is_made_once_and_listed() {
    kcache::client client;
    const kcache::key key = {std::string("a\0key", 5), "table"};
    const std::string bytes("x\0y", 3);
    int runs = 0;
    auto make = [&] { return runs++, blobs{{"code", bytes}, {"empty", ""}}; };
    REQUIRE_THROWS(FILE, "gave up", client.get_or_make(key, []() -> blobs {
        throw kcache::error(KCACHE_ERROR_FILE, "gave up");
    }));
    for (kcache_origin origin : {KCACHE_ORIGIN_COMPILED, KCACHE_ORIGIN_MEMORY}) {
        std::vector<kcache::result> moved;
        moved.push_back(client.get_or_make(key, make));
        const kcache::result &result = moved[0];
        REQUIRE(result.origin() == origin && !result.cache_error() && runs == 1);
        REQUIRE(result.at("code") == bytes && result.blobs().size() == 2);
        REQUIRE_THROWS(NOT_FOUND, "cubin", result.at("cubin"));
    }
    kcache::result uncached = client.get_or_make({std::string(2 << 20, 'k')}, make);
    REQUIRE(uncached.at("code") == bytes && uncached.cache_error()->code() == KCACHE_ERROR_LIMIT);
    REQUIRE_THROWS(INVALID, "empty", client.get_or_make({}, make));

    std::get<kcache::lease>(client.lookup({"other", "tables"})).put({{"a", "b"}});
    REQUIRE(std::holds_alternative<kcache::result>(client.lookup({"other", "tables"})));
    std::string names;
    for (const kcache_entry &entry : client.list("table*"))
        names += std::string(entry.name) + " ";
    REQUIRE(names == "tables table " && client.list("", 1).size() == 1);
    REQUIRE(contains(client.status(), "\"compiles\":"));
}

void a_queue_copies_and_launches() {
    kcache::client client;
    kcache::module module = client.compile(kernels);
    kcache::gpu gpu(client);
    kcache::queue queue(gpu);
    kcache::buffer<float> x(gpu, 4), y(gpu, 4);
    kcache::host_buffer<float> pinned(gpu, 4);
    gpu.load(module);
    queue.start_timer();
    queue.upload(x, floats{1, 2, 3, 4});
    queue.fill(y, 10);
    queue.launch(module, "saxpy", {2, y.size() / 2}, 2.0F, x, y, 4);
    REQUIRE(queue.stop_timer() > 0 && queue.download(y) == floats{12, 14, 16, 18});
    queue.launch(module, std::string("mix"), {}, y.address() + sizeof(float), 1.0F,
                 span{'s', 20, 300}, char{4});
    queue.download_async(pinned, y);
    queue.sync();
    REQUIRE(floats(pinned.begin(), pinned.end()) == floats{12, 325, 16, 18});
    pinned[0] = 7;
    queue.upload_async(y, pinned);
    queue.copy(x, y);
    REQUIRE(queue.download(x) == floats{7, 325, 16, 18});

    kcache::buffer<unsigned> out(gpu, 8);
    queue.launch(module, "shape", {{2, 3}, dim3{4, 5, 6}, 64}, out);
    REQUIRE(queue.download(out) == words{2, 3, 1, 4, 5, 6, 64, 1});
    queue.launch(module, "nothing", {});
    queue.launch(module, "say", {}, 4, 1);
    queue.sync();
    REQUIRE(gpu.take_output() == "line 4\n");
    queue.write_global(module, "tally", char{1}, 1);
    REQUIRE(queue.read_global<unsigned>(module, "tally") == 256 + 5);
    gpu.unload(module);
    REQUIRE(queue.read_global<unsigned>(module, "tally") == 5);
}

void a_queue_refuses_what_does_not_fit() {
    kcache::client client;
    kcache::module module = client.compile(kernels);
    kcache::gpu gpu(client), other(client);
    kcache::queue queue(gpu);
    kcache::buffer<float> x(gpu, 4), foreign(other, 4);
    REQUIRE_THROWS(INVALID, "has 8 bytes, but its parameter has 4",
                   queue.launch(module, "saxpy", {}, 2.0, x, x, 4));
    REQUIRE_THROWS(INVALID, "takes 4 arguments", queue.launch(module, "saxpy", {}, 2.0F, x, x));
    REQUIRE_THROWS(INVALID, "another kcache::gpu",
                   queue.launch(module, "saxpy", {}, 2.0F, x, foreign, 4));
    REQUIRE_THROWS(INVALID, "side of -1", queue.launch(module, "nothing", {-1}));
    REQUIRE_THROWS(INVALID, "side of 4294967297",
                   queue.launch(module, "nothing", {(1ULL << 32) + 1}));
    REQUIRE_THROWS(INVALID, "cluster", queue.launch(module, "nothing", {3, 1, 0, 2}));
    REQUIRE_THROWS(INVALID, "pass the end", queue.upload(x, floats(5)));
    REQUIRE_THROWS(INVALID, "into 3", queue.download(floats(3), x));
    REQUIRE_THROWS(LIMIT, "elements", kcache::buffer<float>(gpu, SIZE_MAX / 4 + 2));
}

void queues_and_buffers_outlive_their_gpu_and_client() {
    std::optional<kcache::gpu> gpu(std::in_place, kcache::client());
    kcache::queue queue(*gpu);
    kcache::buffer<float> x(*gpu, 2);
    kcache::host_buffer<float> pinned(*gpu, 2);
    gpu.reset();
    queue.fill(x, 3);
    queue.download(pinned, x);
    REQUIRE(pinned[1] == 3);

    gpu.emplace(kcache::client());
    queue = kcache::queue(*gpu);
    pinned = kcache::host_buffer<float>(*gpu, 1);
    x = kcache::buffer<float>(*gpu, 1); // the first gpu's last owner
    std::uint64_t freed = x.address();
    kcache::buffer<float> moved = std::move(x);
    REQUIRE_THROWS(INVALID, "moved from", queue.fill(x, 1)); // NOLINT(bugprone-use-after-move)
    moved = kcache::buffer<float>(*gpu, 1);
    REQUIRE_THROWS(INVALID, "freed already", kcache::check(kcache_free(gpu->get(), freed)));
}

template <class... Args> void call_driver(const char *name, Args... args) {
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver && reinterpret_cast<int (*)(Args...)>(dlsym(driver, name))(args...) == 0,
            __LINE__, name);
}

void a_function_launches_in_this_context_and_outlives_its_instance() {
    kcache::client client;
    kcache::gpu gpu(client);
    kcache::queue queue(gpu);
    kcache::buffer<float> x(gpu, 4), y(gpu, 4);
    kcache::buffer<unsigned> out(gpu, 8);
    queue.upload(x, floats{1, 2, 3, 4});
    queue.fill(y, 10);
    queue.sync();
    void *context = nullptr, *stream = nullptr;
    call_driver("cuInit", 0U);
    call_driver("cuDevicePrimaryCtxRetain", &context, 0);
    call_driver("cuCtxSetCurrent", context);
    call_driver("cuStreamCreate", &stream, 0U);

    kcache::function saxpy =
        kcache::instance(client.compile(kernels), KCACHE_LOAD_FRESH).get_function("saxpy");
    kcache::instance instance(client.compile(kernels));
    REQUIRE(saxpy.kernel().param_count == 4 && saxpy.handle() && instance.handle());
    REQUIRE(instance.get_global("tally").size == 4);
    const kcache::launch_config config = {2, 2, 0, stream}, one = {1, 1, 0, stream};
    saxpy.launch(config, 2.0F, x.map(), y.map(), 4);
    instance.get_function("mix").launch(one, x.map(), 1.0F, span{'s', 20, 300}, char{4});
    instance.get_function("shape").launch({{2, 3}, dim3{4, 5, 6}, 64, stream}, out.map());
    instance.get_function("nothing").launch(one);
    REQUIRE_THROWS(INVALID, "argument 4 of saxpy has 8 bytes, but its parameter has 4",
                   saxpy.launch(config, 2.0F, x.map(), y.map(), y.size()));
    REQUIRE_THROWS(INVALID, "takes 4 arguments, but got 1", saxpy.launch(config, 2.0F));
    REQUIRE_THROWS(INVALID, "but got 5", saxpy.launch(config, 1, 2, 3, 4, 5));
    call_driver("cuStreamSynchronize", stream);
    call_driver("cuStreamDestroy_v2", stream);
    REQUIRE(queue.download(y) == floats{12, 14, 16, 18} && queue.download(x)[0] == 325);
    REQUIRE(queue.download(out) == words{2, 3, 1, 4, 5, 6, 64, 1});
}

// Reports in cmocka's words, so that one count serves all suites.
bool passes(const char *name, void (*test)()) try {
    std::printf("[ RUN      ] %s\n", name);
    std::fflush(stdout);
    test();
    std::printf("[       OK ] %s\n", name);
    return true;
} catch (const std::exception &error) {
    std::printf("%s\n[  FAILED  ] %s\n", error.what(), name);
    return false;
}

} // namespace

#define RUN(test) failures += !passes(#test, test)

int main() {
    int failures = 0;
    RUN(a_request_owns_every_part);
    RUN(an_error_has_its_code_sentence_and_log);
    RUN(a_keyed_result_is_made_once_and_listed);
    RUN(a_queue_copies_and_launches);
    RUN(a_queue_refuses_what_does_not_fit);
    RUN(queues_and_buffers_outlive_their_gpu_and_client);
    RUN(a_function_launches_in_this_context_and_outlives_its_instance);
    return failures;
}
