"""Sorts and reduces CuPy arrays with cuda.compute, and checks the results against NumPy."""

import cupy as cp
import numpy as np
from cuda.compute import OpKind, SortOrder, radix_sort, reduce_into
from outcome import Outcome

outcome = Outcome()
host = np.random.default_rng(0).integers(-1000, 1000, size=1_000_000, dtype=np.int32)
keys = cp.asarray(host)

ordered = cp.empty_like(keys)
radix_sort(d_in_keys=keys, d_out_keys=ordered, num_items=keys.size, order=SortOrder.ASCENDING)
np.testing.assert_array_equal(ordered.get(), np.sort(host))
outcome.add_digest("sorted", ordered.get())

total = cp.empty(1, np.int64)
reduce_into(d_in=keys, d_out=total, num_items=keys.size, op=OpKind.PLUS, h_init=np.zeros(1, np.int64))
assert total.item() == host.sum(dtype=np.int64)
outcome.add("sum", total.item())
outcome.print()
