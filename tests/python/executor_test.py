"""Launches through the executor. gpu_test.py runs these on a real GPU too."""

import array
import contextlib
import functools
import io
import pickle
import types
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import kcache
from support import HOLD, ONE, SAXPY, Daemon, example, needs, raises, run_python

OTHERS = r"""
__global__ void fold(unsigned *sum, unsigned value) { *sum = *sum * 31 + value; }
__global__ void shape(unsigned *out) {
    unsigned shared;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared));
    unsigned all[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z, shared};
    for (int i = 0; i < 7; i++) out[i] = all[i];
}
__global__ void say(int first, int count) { for (int i = 0; i < count; i++) printf("line %d\n", first + i); }
__global__ void stray() { *(volatile int *)8 = 1; }
"""
COUNT = """
__constant__ float weights[8];
__device__ int tally = 5, both_sides;
namespace cfg { __device__ int mode; }
__global__ void count(float *p) { tally++; *p = weights[cfg::mode] + both_sides; }
"""


@functools.cache
def module():
    return kcache.compile(SAXPY + HOLD + OTHERS)


def test_numpy_arrays_go_there_and_back():
    numpy = needs("numpy")
    x, y = numpy.arange(1000, dtype="f4").reshape(10, 100), numpy.ones(1000, "f4")
    x.flags.writeable = False
    module()["saxpy"].run(2, x, y[:999], 999, grid=4, block=256)
    assert (y[:999] == 1 + 2 * numpy.arange(999)).all() and y[999] == 1
    module()["saxpy"].run(2, x[:0], None, 0, **ONE)


def test_buffers_need_no_numpy():
    y = array.array("f", [10, 20])
    module()["saxpy"].run(2, memoryview(array.array("f", [1, 2]).tobytes()).cast("f"), y, 2, grid=1, block=2)
    assert list(y) == [12, 24]
    raises(TypeError, "array of float64", module()["saxpy"].run, 2, array.array("d", [1]), y, 1, **ONE)


def test_arrays_that_overlap_on_the_host_overlap_on_the_gpu():
    numpy = needs("numpy")
    source = (
        "__global__ void integrate_half_reset(const int *n, const float *in, float *v, float *limit) {%s}"
    )
    kernel = kcache.compile(
        source % "for (int i = 0; i < *n; i++) v[i] = v[i] + in[i] >= *limit ? 0 : v[i] + in[i];"
    )
    values = numpy.array([1, 2, 100], "f4")
    # The last array may be written too. A separate copy of it would bring back the old values[0].
    kernel.kernels[0].run(numpy.ones(1, "i4"), values[1:], values[:2], values[2:], **ONE)
    assert list(values) == [3, 2, 100]
    values = numpy.array([10, -2], "f4")
    kernel.kernels[0].run(numpy.ones(1, "i4"), values[1:], values[:1], values, **ONE)
    assert list(values) == [8, -2]


def test_unfit_host_arrays_are_refused():
    numpy, saxpy = needs("numpy"), module()["saxpy"]
    for kind, words, y in [
        (TypeError, "array of float64", numpy.zeros(2)),
        (TypeError, "big-endian", numpy.zeros(2, ">f4")),
        (TypeError, "Python objects", numpy.zeros(2, object)),
        (TypeError, "pass an array", numpy.float32(1)),
        (TypeError, "pass an array", [1.0]),
        (TypeError, "cannot reach", types.SimpleNamespace(__cuda_array_interface__={})),
        (ValueError, "ascontiguousarray", numpy.zeros((2, 2), "f4").T),
        (ValueError, "read-only", numpy.frombuffer(bytes(8), "f4")),
        (ValueError, "mask", numpy.ma.zeros(2, "f4")),
    ]:
        assert "argument 3 of saxpy" in str(raises(kind, words, saxpy.run, 1, None, y, 0, **ONE))


def test_device_arrays_stay_in_the_executor():
    numpy, saxpy = needs("numpy"), module()["saxpy"]
    with kcache.Executor() as gpu:
        x, y = gpu.upload(numpy.arange(6, dtype="f4").reshape(3, 2).T), gpu.zeros((2, 3), "float32")
        for _ in range(100):
            gpu.launch(saxpy, 1, x, y, 6, grid=1, block=6)
        saxpy.run(1, numpy.ones(6, "f4"), y, 6, grid=1, block=6)
        assert y.get().tolist() == [[1, 201, 401], [101, 301, 501]]
        y.set(numpy.full((2, 3), 7, "f4"))
        assert (y.get(out=numpy.empty((2, 3), "f4")) == 7).all() and gpu.zeros(0, "i4").get().shape == (0,)
        raises(ValueError, "shape (2, 3)", y.set, numpy.zeros(6, "f4"))
        raises(ValueError, "of float32", y.get, numpy.zeros((2, 3)))
        raises(TypeError, "array of int32", gpu.launch, saxpy, 1, x, gpu.zeros(6, "i4"), 6, **ONE)
        raises(TypeError, "Executor.upload", gpu.launch, saxpy, 1, x, numpy.zeros(6, "f4"), 6, **ONE)
        raises(TypeError, "must be a kernel", gpu.launch, "saxpy", **ONE)
        raises(TypeError, "Kernel.run", saxpy, 1, x, y, 6, **ONE)
        raises(ValueError, "another Executor", kcache.default_executor().run, saxpy, 1, x, y, 6, **ONE)
        raises(TypeError, "one process", pickle.dumps, x)
    raises(ValueError, "the executor is closed", y.get)


def test_the_example():
    needs("numpy")
    assert run_python(example("saxpy.py")) == "[10. 12. 14. 16.]"


def test_memory_is_given_back():
    numpy = needs("numpy")
    with Daemon("--user-gpu-memory", "16M") as daemon, kcache.Executor(client=daemon.client()) as gpu:
        big = numpy.zeros(1 << 20, "f4")
        for _ in range(8):
            gpu.run(module()["saxpy"], 1, gpu.upload(big), big, 1, **ONE)
        assert raises(kcache.Error, "", gpu.zeros, 32 << 20, "u1").code == "limit"


def test_options_variables_and_printed_text():
    gpu, out = kcache.default_executor(), array.array("I", [0] * 8)
    module()["shape"].run(out, grid=(2, 1, 2), block=(4, 5), shared_bytes=64 << 10, cooperative=True)
    assert list(out[:7]) == [2, 1, 2, 4, 5, 1, 64 << 10]
    raises(kcache.Error, "no multiple of a cluster", module()["shape"].run, out, grid=3, block=1, cluster=2)

    counting, weight, tally = kcache.compile(COUNT), array.array("f", [0]), array.array("i", [0])
    gpu.write_variable(counting, "weights", array.array("f", [2.5]))
    counting["count"].run(weight, **ONE)
    gpu.read_variable(counting, "tally", tally)
    assert (weight[0], tally[0]) == (2.5, 6)
    raises(kcache.Error, "tally", gpu.read_variable, counting, "tally", bytearray(8))

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        module()["say"].run(3, 2, **ONE)
    assert printed.getvalue() == "line 3\nline 4\n"


def test_a_fault_or_a_deadline_raises_and_the_session_goes_on():
    total = array.array("I", [1])
    with kcache.Executor(exclusive=True) as gpu:
        assert raises(kcache.FaultError, "stray", gpu.run, module()["stray"], **ONE).code == "fault"
        flags = array.array("i", [0, 0])
        raises(kcache.FaultError, "deadline", gpu.run, module()["hold"], flags, deadline=0.05, **ONE)
        gpu.run(module()["fold"], total, 2, **ONE)
    assert total[0] == 33


def test_threads_share_a_session():
    def work(start):
        total = array.array("I", [start])
        for _ in range(20):
            module()["fold"].run(total, 0, **ONE)
        return total[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [start * 31**20 % 2**32 for start in range(8)]


def test_another_thread_does_not_take_the_fault_of_a_run():
    with kcache.Executor(exclusive=True) as gpu, ThreadPoolExecutor(1) as pool:
        queue, others = gpu._queue, []

        def queue_and_give_way(*args):
            queue(*args)
            others.append(pool.submit(gpu.synchronize))
            wait(others, timeout=0.3)  # It must not end before the run does.

        gpu._queue = queue_and_give_way
        raises(kcache.FaultError, "stray", gpu.run, module()["stray"], **ONE)
        others[0].result()


def test_a_forked_child_is_told_to_make_its_own_session():
    script = """
        import os, threading, kcache
        gpu = kcache.Executor()
        holder = threading.Thread(target=gpu._lock.acquire)  # as if it were in a call at the fork
        holder.start()
        holder.join()
        kcache.default_executor()
        if os.fork() == 0:
            try:
                gpu.synchronize()
            except kcache.Error as error:
                print(error)
            kcache.default_executor().synchronize()
        else:
            assert os.wait()[1] == 0
            kcache.default_executor().synchronize()
    """
    assert "fork" in run_python(script)


def check_pool(method, count):
    with Daemon() as daemon:
        report = run_python(
            Path(__file__).with_name("pool.py"), method, str(count), KCACHE_SOCKET=daemon.socket
        )
    assert report == f"{count + 1} right, 0 with CUDA, 1 compile, 1 executor", report


def test_a_forked_pool_of_32_needs_one_context():
    check_pool("fork", 32)


def test_a_spawned_pool_needs_one_context():
    check_pool("spawn", 4)
