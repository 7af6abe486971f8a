"""Builds an extension with PyTorch's load_inline, and checks its result against the CPU."""

import os

import torch
from outcome import HAS_GPU, Outcome
from torch.utils.cpp_extension import load_inline

DECLARATION = "torch::Tensor cube(torch::Tensor x);"
DEFINITION = """
__global__ void cube_kernel(const float *x, float *y) {
    int i = blockIdx.x;
    y[i] = x[i] * x[i] * x[i];
}

torch::Tensor cube(torch::Tensor x) {
    auto y = torch::empty_like(x);
    cube_kernel<<<x.numel(), 1>>>(x.data_ptr<float>(), y.data_ptr<float>());
    return y;
}"""

if HAS_GPU:
    torch.cuda.synchronize()  # Makes the context before the clock starts.
else:
    os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"
outcome = Outcome()
extension = load_inline("cube_extension", DECLARATION, DEFINITION, functions=["cube"])
if HAS_GPU:
    host = torch.arange(200.0)
    result = extension.cube(host.cuda()).cpu()
    assert torch.equal(result, host * host * host)
    outcome.add_digest("cube", result.numpy())
else:
    outcome.add_code("extension", extension.__file__)
outcome.print()
