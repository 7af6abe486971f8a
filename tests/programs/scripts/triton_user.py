"""Tunes a matrix product over 24 tile shapes with Triton, and checks it against the CPU."""

import functools

import torch
import triton
import triton.language as tl
import triton.testing
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome
from triton.backends.compiler import GPUTarget

N = 512
TILES = [
    {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}
    for rows in (32, 64, 128)
    for columns in (32, 64, 128, 256)
    for depth in (32, 64)
]


@triton.jit
def multiply(a, b, c, n, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, n, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * n + inner[None, :])
        right = tl.load(b + inner[:, None] * n + columns)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total)


def grid(meta):
    return N // meta["ROWS"], N // meta["COLUMNS"]


def tune_and_run():
    # By default the tuner runs each shape for 125 ms, which would hide most of what a cache costs.
    brief = functools.partial(triton.testing.do_bench, warmup=1, rep=3)
    tuned = triton.autotune([triton.Config(tile) for tile in TILES], key=["n"], do_bench=brief)(multiply)
    torch.manual_seed(0)
    # Sums of small integers are exact, so the result does not depend on which tile wins the tuning.
    a, b = torch.randint(-4, 5, (2, N, N)).float()
    product = torch.empty(N, N, device="cuda")
    tuned[grid](a.half().cuda(), b.half().cuda(), product, N)
    assert torch.equal(product.cpu(), a @ b)
    outcome.add_digest("product", product.cpu().numpy())


def compile_only():
    types = {"a": "*fp16", "b": "*fp16", "c": "*fp32", "n": "i32", **dict.fromkeys(TILES[0], "constexpr")}
    # A launch would find that every argument is a multiple of 16.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(4)}
    for tile in TILES:
        source = triton.compiler.ASTSource(multiply, types, tile, aligned)
        kernel = triton.compile(source, target=GPUTarget("cuda", ARCH_WITHOUT_GPU, 32))
        outcome.add_cubin(str(tile), kernel.asm["cubin"], "multiply")


if HAS_GPU:
    torch.cuda.synchronize()  # Makes the context before the clock starts.
outcome = Outcome()
if HAS_GPU:
    tune_and_run()
else:
    compile_only()
outcome.print()
