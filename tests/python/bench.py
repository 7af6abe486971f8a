"""Times the package that `import kcache` finds, beside CuPy in the same process.

Each time is the median of several rounds, in which the contenders take turns. A row that lacks its
GPU or its package is skipped. A missed target is printed as such; a wrong result ends the run.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import kcache
from support import SAXPY, Daemon, Skipped, needs

ROUNDS = 15


def microseconds(count, *contenders, settle=lambda: None):
    """Each contender does its work `count` times a call. The first round is not counted."""
    times = [[] for _ in contenders]
    for _ in range(ROUNDS + 1):
        for contender, own in zip(contenders, times):
            settle()
            started = time.perf_counter()
            contender(count)
            own.append((time.perf_counter() - started) / count * 1e6)
    settle()
    return [statistics.median(own[1:]) for own in times]


def report(what, ours, peer_name, peer, most_ratio=None):
    verdict = (
        ""
        if most_ratio is None
        else f"target {most_ratio}x: {'met' if ours / peer <= most_ratio else 'MISSED'}"
    )
    print(
        f"{what:<42}{ours:9.2f} us  {peer_name:<26}{peer:9.2f} us {ours / peer:7.2f}x  {verdict}", flush=True
    )


def start_of_python(_):
    def start(code):
        command = [sys.executable, "-X", f"pycache_prefix={os.getcwd()}", "-c", code]
        return lambda _: subprocess.run(command, check=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""})

    ours, peer = microseconds(1, start("import kcache"), start("pass"))
    report("A process that imports kcache", ours, "An empty process", peer)


def hits_without_a_gpu(_):
    kcache.compile(SAXPY, arch="sm_90")
    with open("cubin", "wb") as file:
        file.write(kcache.compile(SAXPY, arch="sm_90").cubin)

    @kcache.cached
    def generate(size):
        return SAXPY.replace("int n", f"int n = {size}")

    def repeat(count):
        for _ in range(count):
            kcache.compile(SAXPY, arch="sm_90").cubin  # noqa: B018

    def keyed(count):
        for _ in range(count):
            generate(1)

    def read(count):
        for _ in range(count):
            with open("cubin", "rb") as file:
                file.read()

    repeated, decorated, peer = microseconds(300, repeat, keyed, read)
    report("Repeated request, source to cubin", repeated, "Reading a cubin's file", peer)
    report("Hit of a decorated function", decorated, "Reading a cubin's file", peer)


def framework(name, has_gpu):
    if not has_gpu:
        raise Skipped("there is no GPU")
    return needs(name)


def repeated_request(has_gpu):
    cupy = framework("cupy", has_gpu)
    cupy.cuda.runtime.free(0)  # makes the context

    def ours(count):
        for _ in range(count):
            kcache.compile(SAXPY)["saxpy"].load()

    def theirs(count):
        for _ in range(count):
            # Below the memo that RawKernel keeps in the process, so that each call is a hit on disk.
            cupy.cuda.compiler._compile_module_with_cache(SAXPY).get_function("saxpy")

    mine, peer = microseconds(200, ours, theirs)
    report("Repeated request to a loaded function", mine, "CuPy's disk cache", peer, 1)


def time_launches(what, has_gpu, make_array, most_ratio):
    """A round is shorter than the driver's queue, so the time is that of the calls."""
    cupy, numpy, launches = framework("cupy", has_gpu), needs("numpy"), 500
    saxpy, raw = kcache.compile(SAXPY)["saxpy"], cupy.RawKernel(SAXPY, "saxpy")
    x, y, raw_x, raw_y = make_array(1), make_array(0), cupy.ones(256, "float32"), cupy.zeros(256, "float32")
    factor, size = numpy.float32(1), numpy.int32(256)

    def ours(count):
        for _ in range(count):
            saxpy(1.0, x, y, 256, grid=1, block=256)

    def theirs(count):
        for _ in range(count):
            raw((1,), (256,), (factor, raw_x, raw_y, size))

    mine, peer = microseconds(launches, ours, theirs, settle=cupy.cuda.runtime.deviceSynchronize)
    assert float(cupy.asarray(y)[255]) == float(raw_y[255]) == launches * (ROUNDS + 1)
    report(what, mine, "cupy.RawKernel", peer, most_ratio)


def launch_on_cupy(has_gpu):
    cupy = framework("cupy", has_gpu)
    time_launches("Launch on CuPy's arrays", has_gpu, lambda value: cupy.full(256, value, "float32"), 1.5)


def launch_on_pytorch(has_gpu):
    torch = framework("torch", has_gpu)
    if not torch.cuda.is_available():
        raise Skipped("this PyTorch has no CUDA")
    time_launches(
        "Launch on PyTorch's tensors", has_gpu, lambda value: torch.full([256], float(value)).cuda(), 1.5
    )


def launch_on_the_array_interface(has_gpu):
    cupy = framework("cupy", has_gpu)

    class Foreign:
        def __init__(self, value):
            self.array = cupy.full(256, value, "float32")
            self.__cuda_array_interface__ = self.array.__cuda_array_interface__

    time_launches("Launch on __cuda_array_interface__", has_gpu, Foreign, None)


def run_on_numpy(has_gpu):
    cupy, numpy = framework("cupy", has_gpu), needs("numpy")
    saxpy, raw = kcache.compile(SAXPY)["saxpy"], cupy.RawKernel(SAXPY, "saxpy")
    x, y, raw_y = numpy.ones(256, "float32"), numpy.zeros(256, "float32"), numpy.zeros(256, "float32")

    def ours(count):
        for _ in range(count):
            saxpy.run(1.0, x, y, 256, grid=1, block=256)

    def theirs(count):
        for _ in range(count):
            on_gpu = cupy.asarray(raw_y)
            raw((1,), (256,), (numpy.float32(1), cupy.asarray(x), on_gpu, numpy.int32(256)))
            on_gpu.get(out=raw_y)

    mine, peer = microseconds(50, ours, theirs)
    assert y[255] == raw_y[255] == 50 * (ROUNDS + 1)
    report("Kernel.run on NumPy's arrays", mine, "CuPy, with its copies", peer)


ROWS = [start_of_python, hits_without_a_gpu, launch_on_cupy, launch_on_pytorch]
# The last row calls a private function of CuPy's. If that has changed, the other rows are still measured.
ROWS += [launch_on_the_array_interface, run_on_numpy, repeated_request]


def main():
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    os.environ["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in paths if path)
    print(f"Python {sys.version.split()[0]}; each ratio is kcache's time over the peer's")
    with Daemon() as daemon, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"KCACHE_SOCKET": daemon.socket, "CUPY_CACHE_DIR": folder}
        for row in ROWS:
            try:
                row(daemon.status()["gpu"] is not None)
            except Skipped as reason:
                print(f"{row.__name__} is skipped: {reason}")


if __name__ == "__main__":
    main()
