"""Runs saxpy.cu on NumPy arrays, with no CUDA in this process."""

from pathlib import Path

import kcache
import numpy

saxpy = kcache.compile(Path(__file__).with_name("saxpy.cu"))["saxpy"]
x, y = numpy.arange(4, dtype="float32"), numpy.full(4, 10, "float32")
saxpy.run(2.0, x, y, grid=1, block=4)
print(y)
