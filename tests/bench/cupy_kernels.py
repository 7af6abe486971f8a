"""Some three dozen of CuPy's own kernels: elementwise operations and reductions, on four types."""

import cupy as cp
import numpy as np

for dtype in (np.float32, np.float64, np.int32, np.int64):
    host = np.arange(1, 1001, dtype=dtype).reshape(10, 100)
    x = cp.asarray(host)
    for name in ("add", "multiply", "greater"):
        assert np.array_equal(getattr(cp, name)(x, x).get(), getattr(np, name)(host, host))
    for name in ("sqrt", "log", "negative"):
        assert np.allclose(getattr(cp, name)(x).get(), getattr(np, name)(host))
    for name in ("sum", "max", "argmax"):
        assert np.allclose(getattr(cp, name)(x, axis=0).get(), getattr(np, name)(host, axis=0))
