"""Three dozen of CuPy's own kernels: nine operations on each of four types."""

import cupy as cp
import numpy as np

for dtype in (np.float32, np.float64, np.int32, np.int64):
    host = np.arange(1, 1001, dtype=dtype)
    x = cp.asarray(host)
    for name in ("add", "multiply", "subtract", "maximum", "greater"):
        assert np.array_equal(getattr(cp, name)(x, x).get(), getattr(np, name)(host, host))
    for name in ("sqrt", "log", "negative", "argmax"):
        assert np.allclose(getattr(cp, name)(x).get(), getattr(np, name)(host))
