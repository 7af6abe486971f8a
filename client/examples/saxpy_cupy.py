"""Runs saxpy.cu on CuPy's arrays, in CuPy's context and on its current stream."""

from pathlib import Path

import cupy
import kcache

saxpy = kcache.compile(Path(__file__).with_name("saxpy.cu"))["saxpy"]
x, y = cupy.arange(4, dtype="float32"), cupy.full(4, 10, "float32")
saxpy(2.0, x, y, grid=1, block=4)
print(y)
