#include <cuda_runtime.h>

#include <cstdio>
#include <numeric>

#include "sums.hpp"

int main() {
    int host[COUNT], *device = nullptr;
    std::iota(host, host + COUNT, 0);
    cudaMalloc(&device, sizeof host);
    cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice);
    scan_weights(device);
    cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
    for (int value : host)
        std::printf("%d\n", value);
    return cudaGetLastError() != cudaSuccess;
}
