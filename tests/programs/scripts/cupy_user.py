"""Runs array code and custom kernels with CuPy 13 or 14, and checks each result against NumPy."""

import cupy as cp
import numpy as np
from outcome import Outcome


def analyse(xp, points):
    """Yields named results, computed with xp, which is either CuPy or NumPy."""
    standard = (points - points.mean(axis=0)) / points.std(axis=0)
    yield "standard", standard
    distances = xp.sqrt(((standard[:, None, :] - standard[None, :8, :]) ** 2).sum(axis=2))
    yield "distances", distances
    nearest = distances.argmin(axis=1)
    yield "sizes", (nearest[:, None] == xp.arange(8)).sum(axis=0)
    weights = xp.exp(-distances)
    yield "softmax", weights / weights.sum(axis=1, keepdims=True)
    yield "running", xp.cumsum(xp.abs(points[:, 0]))
    yield "clipped", xp.where(points > 0, xp.log1p(xp.abs(points)), xp.clip(points, -1, 0))
    yield "selected", points[points[:, 1] > 1]


def check(name, result, expected):
    np.testing.assert_allclose(result.get(), expected, rtol=1e-9, atol=1e-12, err_msg=name)
    outcome.add_digest(name, result.get())


outcome = Outcome()
host = np.random.default_rng(0).standard_normal((4096, 16))
points = cp.asarray(host)
for (name, result), (_, expected) in zip(analyse(cp, points), analyse(np, host), strict=True):
    check(name, result, expected)

huber = cp.ElementwiseKernel("T x", "T y", "y = abs(x) < 1 ? x * x / 2 : abs(x) - 0.5", "huber")
check("huber", huber(points), np.where(abs(host) < 1, host * host / 2, abs(host) - 0.5))
length = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "length")
check("length", length(points, axis=1), np.linalg.norm(host, axis=1))

module = cp.RawModule(
    code="template <class T> __global__ void cube(T *p) { T &x = p[blockIdx.x]; x = x * x * x; }",
    name_expressions=["cube<double>"],
)
module.get_function("cube<double>")((points.size,), (1,), (points,))
check("cube", points, host**3)
outcome.print()
