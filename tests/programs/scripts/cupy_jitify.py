"""Compiles kernels that need standard headers with CuPy's jitify=True, and runs them."""

import cupy as cp
import numpy as np
from outcome import Outcome

THREADS = 128
# Each kernel has its source, and what NumPy makes of the same input.
KERNELS = {
    "saturate": (
        """
        #include <limits>
        #include <stdint.h>
        #include <type_traits>
        extern "C" __global__ void saturate(int32_t *p) {
            const int32_t most = std::numeric_limits<std::make_unsigned<int8_t>::type>::max();
            p[threadIdx.x] = min(p[threadIdx.x], most);
        }""",
        lambda values: np.minimum(values, 255),
    ),
    "prefix_sum": (
        """
        #include <cub/block/block_scan.cuh>
        extern "C" __global__ void prefix_sum(int *p) {
            using Scan = cub::BlockScan<int, 128>;
            __shared__ Scan::TempStorage storage;
            Scan(storage).InclusiveSum(p[threadIdx.x], p[threadIdx.x]);
        }""",
        np.cumsum,
    ),
}


def run(name, source, reference):
    host = np.random.default_rng(0).integers(1000, size=THREADS, dtype=np.int32)
    values = cp.asarray(host)
    cp.RawKernel(source, name, options=("-std=c++17",), jitify=True)((1,), (THREADS,), (values,))
    np.testing.assert_array_equal(values.get(), reference(host))
    outcome.add_digest(name, values.get())


outcome = Outcome()
for name, (source, reference) in KERNELS.items():
    run(name, source, reference)
outcome.print()
