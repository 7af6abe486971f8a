#include <cub/block/block_scan.cuh>

#include "sums.hpp"

extern __device__ int weight(int value);

__global__ void scan(int *values) {
    using Scan = cub::BlockScan<int, COUNT>;
    __shared__ Scan::TempStorage storage;
    Scan(storage).InclusiveSum(weight(values[threadIdx.x]), values[threadIdx.x]);
}

void scan_weights(int *values) { scan<<<1, COUNT>>>(values); }
