"""Builds a module from CUDA source with tvm-ffi, and checks its result against the CPU.

With --cpp, the function is exported from a C++ file of its own.
"""

import os
import sys

import torch
import tvm_ffi.cpp
from outcome import HAS_GPU, Outcome

DECLARATION = "void cube(tvm::ffi::TensorView x, tvm::ffi::TensorView y);"
DEFINITION = """
__global__ void cube_kernel(const float *x, float *y) {
    int i = blockIdx.x;
    y[i] = x[i] * x[i] * x[i];
}

void cube(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
    TVM_FFI_ICHECK(x.ndim() == 1 && y.ndim() == 1 && x.size(0) == y.size(0)) << "the shapes differ";
    auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
    auto from = static_cast<float *>(x.data_ptr()), to = static_cast<float *>(y.data_ptr());
    cube_kernel<<<x.size(0), 1, 0, stream>>>(from, to);
}"""

if HAS_GPU:
    torch.cuda.synchronize()  # Makes the context before the clock starts.
else:
    os.environ["TVM_FFI_CUDA_ARCH_LIST"] = "9.0"
outcome = Outcome()
library = tvm_ffi.cpp.build_inline(
    "cube_module",
    cpp_sources=DECLARATION if "--cpp" in sys.argv else None,
    cuda_sources=DEFINITION,
    functions=["cube"],
)
cube = tvm_ffi.load_module(library).cube
if HAS_GPU:
    host = torch.arange(200.0)
    result = torch.empty(200, device="cuda")
    cube(host.cuda(), result)
    assert torch.equal(result.cpu(), host * host * host)
    outcome.add_digest("cube", result.cpu().numpy())
else:
    outcome.add_code("module", library)
outcome.print()
