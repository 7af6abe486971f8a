"""Runs operators that PyTorch compiles at run time, and checks them against the CPU."""

import torch
from torch.cuda.jiterator import _create_jit_fn

host = torch.linspace(0.1, 0.9, 1000)
x = host.cuda()
for operator in (torch.special.i1, torch.special.ndtri, torch.special.erfcx):
    torch.testing.assert_close(operator(x).cpu(), operator(host), rtol=1e-4, atol=1e-5)
thrice = _create_jit_fn("template <typename T> T thrice(T a) { return a * 3; }")
torch.testing.assert_close(thrice(x).cpu(), host * 3)
print("right")
