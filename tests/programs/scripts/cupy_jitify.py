"""Compiles kernels that need standard headers with CuPy's jitify=True, and runs them.

Jitify finds each header by failing to compile. CuPy puts libcu++ before every such kernel, so the first one
takes hundreds of compiles and several minutes. With an empty cache, CuPy would first have Jitify find all of
CUB's headers in the same way. The script leaves that longer step out unless it is given --warm-up.
"""

import sys

import cupy as cp
import numpy as np
from cupy.cuda import jitify
from outcome import Outcome

THREADS = 128
# Each kernel has its source, and what NumPy makes of the same input.
KERNELS = {
    "saturate": (
        """
        #include <stdint.h>
        extern "C" __global__ void saturate(int32_t *p) {
            const int32_t most = cuda::std::numeric_limits<uint8_t>::max();
            p[threadIdx.x] = min(p[threadIdx.x], most);
        }""",
        lambda values: np.minimum(values, 255),
    ),
    "halve": (
        """
        #include <cuda_fp16.h>
        extern "C" __global__ void halve(int *p) {
            p[threadIdx.x] = __half2int_rd(__hmul(__int2half_rn(p[threadIdx.x]), __float2half(0.5f)));
        }""",
        lambda values: values // 2,
    ),
    "clamp": (
        """
        #include <limits.h>
        extern "C" __global__ void clamp(int *p) {
            p[threadIdx.x] = max(p[threadIdx.x], SCHAR_MAX);
        }""",
        lambda values: np.maximum(values, 127),
    ),
}


def run(name, source, reference):
    host = np.random.default_rng(0).integers(1000, size=THREADS, dtype=np.int32)
    values = cp.asarray(host)
    cp.RawKernel(source, name, options=("-std=c++17",), jitify=True)((1,), (THREADS,), (values,))
    np.testing.assert_array_equal(values.get(), reference(host))
    outcome.add_digest(name, values.get())


if "--warm-up" not in sys.argv:
    jitify._init_module = lambda: None

outcome = Outcome()
for name, (source, reference) in KERNELS.items():
    run(name, source, reference)
outcome.print()
