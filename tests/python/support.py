"""What the tests and the benchmark of the Python package share."""

import contextlib
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
import uuid
from pathlib import Path

import kcache

SAXPY = """
extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
HOLD = """
__global__ void hold(volatile int *flags) {
    flags[1] = 1;
    __threadfence_system();
    while (!flags[0]) {}
}
"""
ONE = {"grid": 1, "block": 1}


class Skipped(Exception):
    pass


def needs(package):
    try:
        return importlib.import_module(package)
    except ImportError:
        raise Skipped(f"{package} is not installed") from None


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def raises(kind, words, function, *args, **keywords):
    """Returns the exception, which must have `words` in its text."""
    try:
        result = function(*args, **keywords)
    except kind as error:
        assert words in str(error), f"{words!r} is not in {str(error)!r}"
        return error
    raise AssertionError(f"{args} {keywords} gave {result!r}, and no {kind.__name__} about {words!r}")


def unique(source):
    """A source that no test has compiled before."""
    return f"{source}\n__device__ int unique_{uuid.uuid4().hex};\n"


def compiles():
    return kcache.status()["compiles"]


@contextlib.contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="kcache-test-", dir="/tmp") as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir("/")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(textwrap.dedent(text))
    return Path(path)


def run_python(script, *args, **variables):
    """Runs a script in a new process, and returns what it printed."""
    script = script if isinstance(script, Path) else write("script.py", script)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    result = subprocess.run([sys.executable, script, *args], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def example(name):
    path = Path(__file__).resolve().parent.parent.parent / "client/examples" / name
    if not path.is_file():
        raise Skipped("the tests are outside the checkout, which has the examples")
    return path


def program(name):
    """A wheel has the programs inside the package, and a build folder has them above it."""
    package = Path(kcache.__file__).resolve().parent
    return shutil.which(name, path=f"{package / 'bin'}:{package.parents[2]}") or name


class Daemon:
    def __init__(self, *flags):
        self.folder = Path(tempfile.mkdtemp(prefix="kcache-test-", dir="/tmp"))
        self.socket = str(self.folder / "socket")
        command = [program("kcached"), "--socket", self.socket, "--cache-dir", self.folder / "cache", *flags]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(command, stderr=log)
        wait_until(self.answers)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(kcache.Error):
            return self.status()

    def client(self, **keywords):
        return kcache.Client(self.socket, start=False, **keywords)

    def status(self):
        with self.client() as client:
            return kcache.status(client=client)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        shutil.rmtree(self.folder)
