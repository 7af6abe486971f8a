"""Compiles separate units with cuda.core, links them as LTO-IR and as PTX, and runs them on a GPU."""

import numpy as np
from cuda.core import (
    Device,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    Program,
    ProgramOptions,
    launch,
)
from cuda.pathfinder import find_nvidia_header_directory
from outcome import ARCH_WITHOUT_GPU, HAS_GPU, Outcome

ITEMS = 512
KERNEL = """
#include <cub/block/block_radix_sort.cuh>
extern __device__ int transform(int);
extern "C" __global__ void sort_transformed(int *p) {
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    __shared__ Sort::TempStorage storage;
    int items[4];
    for (int i = 0; i < 4; i++) items[i] = transform(p[4 * threadIdx.x + i]);
    Sort(storage).Sort(items);
    for (int i = 0; i < 4; i++) p[4 * threadIdx.x + i] = items[i];
}"""
# One kernel is linked with each of these device functions, as a library does with its users' callbacks.
TRANSFORMS = {"x * x % 1009": lambda x: x * x % 1009, "7 - 3 * x": lambda x: 7 - 3 * x}


def compile_unit(source, target):
    options = ProgramOptions(
        arch=arch,
        std="c++17",
        include_path=[find_nvidia_header_directory(name) for name in ("cccl", "cudart")],
        relocatable_device_code=True,
        link_time_optimization=target == "ltoir",
    )
    return Program(source, "c++", options).compile(target)


def run(linked, reference):
    host = np.random.default_rng(0).integers(1000, size=ITEMS, dtype=np.int32)
    buffer = LegacyPinnedMemoryResource().allocate(host.nbytes)
    values = np.from_dlpack(buffer).view(np.int32)
    values[:] = host
    launch(stream, LaunchConfig(grid=1, block=128), linked.get_kernel("sort_transformed"), buffer)
    stream.sync()
    np.testing.assert_array_equal(values, np.sort(reference(host)))


outcome = Outcome()
arch = f"sm_{ARCH_WITHOUT_GPU}"
if HAS_GPU:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    arch = f"sm_{device.arch}"

# cuda.core asks the driver for its version before it makes PTX.
for target in ("ltoir", "ptx") if HAS_GPU else ("ltoir",):
    kernel = compile_unit(KERNEL, target)
    for expression, reference in TRANSFORMS.items():
        callback = compile_unit(f"__device__ int transform(int x) {{ return {expression}; }}", target)
        options = LinkerOptions(arch=arch, link_time_optimization=target == "ltoir" or None)
        linked = Linker(kernel, callback, options=options).link("cubin")
        outcome.add_cubin(f"{expression} from {target}", bytes(linked.code), "sort_transformed")
        if HAS_GPU:
            run(linked, reference)
outcome.print()
