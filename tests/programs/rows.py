"""The table's rows: which script each runs, with which packages, and what it must reach."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PackageSet:
    """Pinned requirements that share one virtual environment. The first is the library under test."""

    name: str
    pins: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    name: str
    script: str
    packages: PackageSet
    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    needs_gpu: bool = True
    needs_jemalloc: bool = False
    # A run takes minutes, so an untimed one to warm the page cache would change nothing.
    is_long: bool = False
    # The relative difference allowed between two runs' floats. With zero, they must be equal.
    tolerance: float = 0.0
    # How many times faster than alone the work must be on a warm kcache.
    speedup: float | None = None


NUMPY = "numpy==2.4.6"
TOOLKIT = "cuda-toolkit[cccl,crt,cudart,nvjitlink,nvrtc,nvvm]==13.0.2"
CUDA_PYTHON = ("cuda-core==1.2.2", "cuda-bindings==13.3.1", "cuda-pathfinder==1.10.2", TOOLKIT, NUMPY)
NUMBA_CUDA = ("numba-cuda==0.30.4", "numba==0.68.0", *CUDA_PYTHON)
# JAX 0.11 needs Python 3.12.
JAX_VERSION = "0.11.2" if sys.version_info >= (3, 12) else "0.10.2"

TORCH = PackageSet("torch", ("torch==2.11.0", "triton==3.6.0", NUMPY))
TRITON = PackageSet("torch", ("triton==3.6.0", "torch==2.11.0", NUMPY))
JAX = PackageSet("jax", (f"jax[cuda13]=={JAX_VERSION}", NUMPY))
# CuPy 13 and tinygrad do not look in NVIDIA's wheels, so they use the machine's toolkit.
CUPY_13 = PackageSet("cupy13", ("cupy-cuda13x==13.6.0", "fastrlock==0.8.4", NUMPY))
TINYGRAD = PackageSet("tinygrad", ("tinygrad==0.14.0", NUMPY))
CUPY_14 = PackageSet("cupy14", ("cupy-cuda13x==14.2.0", "cuda-pathfinder==1.10.2", TOOLKIT, NUMPY))
CORE = PackageSet("cuda-core", CUDA_PYTHON)
BINDINGS = PackageSet("cuda-core", ("cuda-bindings==13.3.1", *CUDA_PYTHON))
CCCL = PackageSet("cuda-cccl", ("cuda-cccl==1.2.1", "cupy-cuda13x==14.2.0", *CUDA_PYTHON))
NUMBA = PackageSet("numba-cuda", NUMBA_CUDA)
NVMATH = PackageSet("nvmath", ("nvmath-python==1.1.0", "nvidia-libmathdx-cu13==0.5.0.7", *NUMBA_CUDA))

# Gradients are summed by atomic additions, and tuners choose kernels by timing them. Either changes the
# rounding from run to run, with no kcache at all.
TRAINING_TOLERANCE = 0.02
# By default JAX takes three quarters of the GPU's memory, which the rows beside it need.
JAX_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}

# The slowest rows come first, so that with --jobs the others fill the time beside them.
ROWS = (
    Row("cupy13-jitify", "cupy_jitify.py", CUPY_13, is_long=True),
    Row("cupy14-jitify", "cupy_jitify.py", CUPY_14, is_long=True),
    Row(
        "torch-transformer-compile",
        "torch_transformer.py",
        TORCH,
        ("--compile",),
        tolerance=TRAINING_TOLERANCE,
    ),
    Row("torch-convnet-compile", "torch_convnet.py", TORCH, ("--compile",), tolerance=TRAINING_TOLERANCE),
    Row("nvmath", "nvmath_user.py", NVMATH, needs_gpu=False, speedup=10),
    Row("jax", "jax_user.py", JAX, variables=JAX_VARIABLES, tolerance=TRAINING_TOLERANCE),
    Row("torch-special", "torch_special.py", TORCH),
    Row("torch-transformer-eager", "torch_transformer.py", TORCH, tolerance=TRAINING_TOLERANCE),
    Row("torch-convnet-eager", "torch_convnet.py", TORCH, tolerance=TRAINING_TOLERANCE),
    Row("triton", "triton_user.py", TRITON),
    Row("cuda-compute", "compute_user.py", CCCL),
    Row("tinygrad", "tinygrad_user.py", TINYGRAD, variables={"DEV": "CUDA"}),
    Row("cupy13-arrays", "cupy_user.py", CUPY_13),
    Row("cupy14-arrays", "cupy_user.py", CUPY_14),
    Row("cuda-core", "core_linker.py", CORE, needs_gpu=False),
    Row("numba-cuda", "numba_user.py", NUMBA, needs_gpu=False),
    Row("jemalloc", "jemalloc_user.py", BINDINGS, needs_gpu=False, needs_jemalloc=True),
)


def select_rows(prefixes: list[str]) -> list[Row]:
    """Returns the rows whose names start with any of the prefixes, or all rows if none is given."""
    for prefix in prefixes:
        if not any(row.name.startswith(prefix) for row in ROWS):
            names = ", ".join(sorted(row.name for row in ROWS))
            raise ValueError(f'no row starts with "{prefix}"; the rows are {names}')
    return [row for row in ROWS if not prefixes or row.name.startswith(tuple(prefixes))]
