// Runs a kernel with no CUDA in this process: c++ -std=c++17 launch.cpp $(pkg-config --libs kcache)
#include <cstdio>
#include <kcache.hpp>

static const char source[] = R"(
extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
})";

int main() try {
    float x[] = {1, 2, 3, 4}, y[] = {10, 20, 30, 40};
    kcache::client client;
    kcache::gpu gpu(client);
    kcache::module module = client.compile(source);
    kcache::queue queue(gpu);
    kcache::buffer<float> on_gpu_x(gpu, 4), on_gpu_y(gpu, 4);

    queue.upload(on_gpu_x, x);
    queue.upload(on_gpu_y, y);
    queue.launch(module, "saxpy", {1, 4}, 2.0F, on_gpu_x, on_gpu_y, 4);
    queue.download(y, on_gpu_y);
    std::printf("2 * [1 2 3 4] + [10 20 30 40] = [%g %g %g %g]\n", y[0], y[1], y[2], y[3]);
} catch (const kcache::error &error) {
    std::fprintf(stderr, "%s%s\n", error.log().c_str(), error.what());
    return 1;
}
