"""The table's rows: which script each runs, with which packages, and what it must reach."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class PackageSet:
    """Pinned requirements that share one virtual environment. The first is the library under test."""

    name: str
    pins: tuple[str, ...]
    # If given, these are installed in place of the requirements that the library declares.
    requirements: tuple[str, ...] = ()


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
    # The row starts compilers as programs, which tracer.py counts. A warm run must start no cicc or ptxas.
    is_traced: bool = False
    needs_nvcc: bool = False
    # kcache is CMake's compiler launcher, and the script does not run under kcache run.
    uses_launcher: bool = False
    ranks: int = 1


NUMPY = "numpy==2.4.6"
NINJA = "ninja==1.13.2"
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
CUTLASS = PackageSet("cupy14", (*CUPY_14.pins, "nvidia-cutlass==4.2.0.0"))
PYCUDA = PackageSet("pycuda", ("pycuda==2026.1", NUMPY))
SCCACHE = PackageSet("sccache", ("sccache==0.16.0",))
CMAKE = PackageSet("cmake", ("cmake==4.5.2", NINJA))
# These share PyTorch's environment, which is several gigabytes. TileLang needs this older tvm-ffi.
EXTENSION = PackageSet("torch", (*TORCH.pins, NINJA))
TVM_FFI = PackageSet("torch", ("apache-tvm-ffi==0.1.12", *EXTENSION.pins))
# Most of FlashInfer's requirements serve its other back ends, and not every index has them all.
FLASHINFER = PackageSet(
    "torch",
    ("flashinfer-python==0.7.8.post1", *TVM_FFI.pins),
    ("nvidia-ml-py", "packaging", "requests", "tqdm"),
)
TILELANG = PackageSet("torch", ("tilelang==0.1.16", *TVM_FFI.pins))

# Gradients are summed by atomic additions, and tuners choose kernels by timing them. Either changes the
# rounding from run to run, with no kcache at all.
TRAINING_TOLERANCE = 0.02
# By default JAX takes three quarters of the GPU's memory, which the rows beside it need.
JAX_VARIABLES = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


def nvcc_row(name: str, script: str, packages: PackageSet, *arguments: str) -> Row:
    """Returns a row that compiles with nvcc, and so can build its result without a GPU."""
    return Row(name, script, packages, arguments, needs_gpu=False, is_traced=True, needs_nvcc=True)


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
        is_traced=True,
    ),
    replace(nvcc_row("torch-extension", "torch_extension.py", EXTENSION), is_long=True),
    Row(
        "torch-convnet-compile",
        "torch_convnet.py",
        TORCH,
        ("--compile",),
        tolerance=TRAINING_TOLERANCE,
        is_traced=True,
    ),
    Row("nvmath", "nvmath_user.py", NVMATH, needs_gpu=False, speedup=10),
    Row("jax", "jax_user.py", JAX, variables=JAX_VARIABLES, tolerance=TRAINING_TOLERANCE, is_traced=True),
    nvcc_row("flashinfer", "flashinfer_user.py", FLASHINFER),
    Row("triton", "triton_user.py", TRITON, needs_gpu=False, is_traced=True),
    nvcc_row("tilelang", "tilelang_user.py", TILELANG),
    nvcc_row("cupy14-nvcc-kernels", "cupy_nvcc.py", CUPY_14),
    nvcc_row("cupy14-nvcc-cutlass", "cupy_nvcc.py", CUTLASS, "--cutlass"),
    nvcc_row("cmake-run", "cmake_user.py", CMAKE),
    replace(nvcc_row("cmake-launcher", "cmake_user.py", CMAKE), uses_launcher=True),
    nvcc_row("tvm-ffi-cuda", "tvm_ffi_user.py", TVM_FFI),
    nvcc_row("tvm-ffi-mixed", "tvm_ffi_user.py", TVM_FFI, "--cpp"),
    # PyCUDA cannot be imported without the driver.
    replace(nvcc_row("pycuda", "pycuda_user.py", PYCUDA), needs_gpu=True),
    nvcc_row("cupy14-nvcc-link", "cupy_nvcc.py", CUPY_14, "--link"),
    Row("torch-special", "torch_special.py", TORCH),
    Row("torch-transformer-eager", "torch_transformer.py", TORCH, tolerance=TRAINING_TOLERANCE),
    Row("torch-convnet-eager", "torch_convnet.py", TORCH, tolerance=TRAINING_TOLERANCE),
    Row("cuda-compute", "compute_user.py", CCCL),
    Row("tinygrad", "tinygrad_user.py", TINYGRAD, variables={"DEV": "CUDA"}),
    Row("cupy13-arrays", "cupy_user.py", CUPY_13),
    Row("cupy14-arrays", "cupy_user.py", CUPY_14),
    Row("cuda-core", "core_linker.py", CORE, needs_gpu=False),
    Row("numba-cuda", "numba_user.py", NUMBA, needs_gpu=False),
    Row("jemalloc", "jemalloc_user.py", BINDINGS, needs_gpu=False, needs_jemalloc=True),
)


ROW_NAMED = {row.name: row for row in ROWS}


def select_names(prefixes: list[str], names: list[str]) -> list[str]:
    """Returns the names that start with any of the prefixes, or all names if none is given."""
    for prefix in prefixes:
        if not any(name.startswith(prefix) for name in names):
            raise ValueError(f'no row starts with "{prefix}"; the rows are {", ".join(sorted(names))}')
    return [name for name in names if not prefixes or name.startswith(tuple(prefixes))]
