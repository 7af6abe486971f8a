"""What this machine has: its GPU, and the cores to share among rows."""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def find_gpu() -> str | None:
    """Returns the first GPU's name.

    The driver stays initialised in this process. That is deliberate: a GPU that nobody holds is slow to
    open, which would count against the runs that have no daemon beside them.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    return None if driver.cuDeviceGetName(name, len(name), device) else name.value.decode()


def split_cores(jobs: int) -> list[list[int]]:
    """Returns a set of cores for each job. The sets are of one size, so that rows can be compared."""
    cores = sorted(os.sched_getaffinity(0))
    if jobs > len(cores):
        raise ValueError(f"--jobs {jobs} needs a core for each job, and there are {len(cores)}")
    size = len(cores) // jobs
    return [cores[job * size : (job + 1) * size] for job in range(jobs)]


def run_side_by_side(jobs: Sequence[Callable[[], Result]], core_sets: list[list[int]]) -> list[Result]:
    """Starts the jobs in order, each as soon as a set of cores is free."""
    free_sets = list(core_sets)
    # Linux keeps an affinity for each thread, and the daemon and scripts that a thread starts inherit it.
    pool = ThreadPoolExecutor(len(core_sets), initializer=lambda: os.sched_setaffinity(0, free_sets.pop()))
    try:
        return [future.result() for future in [pool.submit(job) for job in jobs]]
    finally:
        pool.shutdown(cancel_futures=True)
