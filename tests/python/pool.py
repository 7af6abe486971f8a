"""pool.py METHOD COUNT: that many workers launch through the executor. All hold a session at once."""

import array
import multiprocessing
import sys
from pathlib import Path

import kcache
from support import SAXPY, unique


def start(barrier):
    global everyone
    everyone = barrier


def work(saxpy, factor):
    x, y = array.array("f", range(100)), array.array("f", [1] * 100)
    saxpy.run(factor, x, y, 100, grid=4, block=32)
    everyone.wait()
    return list(y) == [1 + factor * i for i in range(100)], "libcuda" in Path("/proc/self/maps").read_text()


if __name__ == "__main__":
    context, count, before = multiprocessing.get_context(sys.argv[1]), int(sys.argv[2]), kcache.status()
    saxpy = kcache.compile(unique(SAXPY))["saxpy"]
    start(context.Barrier(1))
    outcomes = [work(saxpy, 2)]  # A forked child must not use its parent's session.
    with context.Pool(count, start, [context.Barrier(count)]) as pool:
        outcomes += pool.starmap(work, [(saxpy, factor) for factor in range(count)], chunksize=1)
        after = kcache.status()
    right, with_cuda = map(sum, zip(*outcomes))
    compiles = after["compiles"] - before["compiles"]
    print(f"{right} right, {with_cuda} with CUDA, {compiles} compile, {len(after['executors'])} executor")
