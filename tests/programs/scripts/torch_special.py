"""Runs special functions that PyTorch compiles with NVRTC on first use, and checks them against the CPU."""

import torch
from outcome import Outcome

outcome = Outcome()
host = torch.linspace(0.1, 0.9, 10_000)
x = host.cuda()
for name in ("i1", "ndtri", "erfcx", "digamma", "gammaln", "bessel_j0", "entr", "sinc"):
    function = getattr(torch.special, name)
    result = function(x).cpu()
    torch.testing.assert_close(result, function(host), rtol=1e-4, atol=1e-5)
    outcome.add_digest(name, result.numpy())
outcome.print()
