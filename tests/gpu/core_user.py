"""Compiles a template with cuda.core, runs it, and prints the result."""

import ctypes

from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

device = Device()
device.set_current()
stream = device.create_stream()
source = "template <int N> __global__ void store(int *p) { *p = N; }"
program = Program(source, code_type="c++", options=ProgramOptions(std="c++17", arch=f"sm_{device.arch}"))
kernel = program.compile("cubin", name_expressions=("store<42>",)).get_kernel("store<42>")
buffer = LegacyPinnedMemoryResource().allocate(4)
launch(stream, LaunchConfig(grid=1, block=1), kernel, buffer)
stream.sync()
print(ctypes.c_int.from_address(int(buffer.handle)).value)
