"""Runs CuPy's kinds of runtime-compiled kernels, checks them, and prints what gain.h makes of 10."""

import os

import cupy as cp
import numpy as np

host = np.arange(1000, dtype=np.float32)
x = cp.asarray(host)
np.testing.assert_allclose(cp.asnumpy(x * 2 + cp.sqrt(x)), host * 2 + np.sqrt(host), rtol=1e-6)
assert int((x > 500).sum()) == 499 and float(x.max()) == 999

squared = cp.ElementwiseKernel("T a", "T b", "b = a * a", "squared")
np.testing.assert_array_equal(cp.asnumpy(squared(x)), host * host)
odd = cp.ReductionKernel("T a", "int32 n", "int(a) % 2", "a + b", "n = a", "0", "odd")
assert int(odd(x)) == 500

names = ["amplify<int>", "amplify<float>"]
module = cp.RawModule(
    code='#include "gain.h"\ntemplate <class T> __global__ void amplify(T *p) { *p *= GAIN; }',
    options=("-std=c++17", f"-I{os.getcwd()}"),
    name_expressions=names,
)
values = [cp.array([10], dtype=cp.int32), cp.array([10], dtype=cp.float32)]
for name, value in zip(names, values, strict=True):
    module.get_function(name)((1,), (1,), (value,))
print(*(int(value.get()[0]) for value in values))
