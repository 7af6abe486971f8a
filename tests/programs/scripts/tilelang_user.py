"""Builds a matrix product with TileLang, and checks it against the CPU."""

from pathlib import Path

import tilelang
import tilelang.language as T
import torch
from elf import read_section
from outcome import HAS_GPU, Outcome

N, TILE, DEPTH = 512, 128, 32


@T.prim_func
def multiply(a: T.Tensor((N, N), "float16"), b: T.Tensor((N, N), "float16"), c: T.Tensor((N, N), "float32")):
    with T.Kernel(N // TILE, N // TILE, threads=128) as (column, row):
        left = T.alloc_shared((TILE, DEPTH), "float16")
        right = T.alloc_shared((DEPTH, TILE), "float16")
        total = T.alloc_fragment((TILE, TILE), "float32")
        T.clear(total)
        for step in T.Pipelined(N // DEPTH, num_stages=3):
            T.copy(a[row * TILE, step * DEPTH], left)
            T.copy(b[step * DEPTH, column * TILE], right)
            T.gemm(left, right, total)
        T.copy(total, c[row * TILE, column * TILE])


if HAS_GPU:
    torch.cuda.synchronize()  # Makes the context before the clock starts.
outcome = Outcome()
kernel = tilelang.compile(multiply, target="cuda" if HAS_GPU else {"kind": "cuda", "arch": "sm_90a"})
if HAS_GPU:
    torch.manual_seed(0)
    # Sums of small integers are exact.
    a, b = torch.randint(-4, 5, (2, N, N)).float()
    product = torch.empty(N, N, device="cuda")
    kernel(a.half().cuda(), b.half().cuda(), product)
    assert torch.equal(product.cpu(), a @ b)
    outcome.add_digest("product", product.cpu().numpy())
else:
    # The line table names a temporary folder, so only the machine code is the same in two builds.
    (cubin,) = Path.home().glob(".tilelang/**/*.cubin")
    outcome.add_digest("multiply", read_section(cubin, ".text.multiply_kernel"))
outcome.print()
