"""Tunes a matrix product with Triton, and checks it against the CPU."""

import torch
import triton
import triton.language as tl
from outcome import Outcome


@triton.autotune(
    configs=[
        triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, num_warps=4)
        for rows, columns in ((64, 64), (64, 128), (128, 128))
        for depth in (32, 64)
    ],
    key=["n"],
)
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


N = 512
outcome = Outcome()
torch.manual_seed(0)
# Sums of small integers are exact, so the result does not depend on which tile wins the tuning.
a, b = torch.randint(-4, 5, (2, N, N)).float()
product = torch.empty(N, N, device="cuda")
multiply[grid](a.half().cuda(), b.half().cuda(), product, N)
assert torch.equal(product.cpu(), a @ b)
outcome.add_digest("product", product.cpu().numpy())
outcome.print()
