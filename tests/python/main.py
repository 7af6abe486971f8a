"""Tests the package that `import kcache` finds, in a build folder or installed, with its own daemon.

Usage: main.py PATH/TO/FAKE/libcuda.so.1 [WORD]...    the tests that need no GPU
       main.py --gpu [WORD]...                        the tests on a real GPU

With words, it runs only the tests whose names hold one. It reports in cmocka's words.
"""

import importlib
import os
import signal
import sys
import traceback
from pathlib import Path

SKIPPED = 77
WITHOUT_GPU = [
    "compile_test",
    "keyed_test",
    "arguments_test",
    "context_test",
    "executor_test",
    "interrupt_test",
]


def give_up(*_):
    raise TimeoutError("the test hangs")


def run_test(name, test, support):
    print(f"[ RUN      ] {name}", flush=True)
    verdict = "       OK "
    signal.alarm(240)
    try:
        with support.scratch_folder():
            test()
    except support.Skipped as reason:
        print(f"The python suite is skipped in part: {reason}")
        verdict = "  SKIPPED "
    except Exception:
        traceback.print_exc(file=sys.stdout)
        verdict = "  FAILED  "
    signal.alarm(0)
    print(f"[{verdict}] {name}", flush=True)
    return "FAILED" not in verdict


def prepend(variable, folder):
    os.environ[variable] = os.pathsep.join(filter(None, [str(folder), os.environ.get(variable)]))


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    driver, words = sys.argv[1], sys.argv[2:]
    if "KCACHE_TEST_RESTARTED" not in os.environ:
        # The loader reads its path only at the start, and the tests leave the working directory.
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(os.path.abspath(path) for path in paths if path)
        prepend("PYTHONPATH", Path(__file__).resolve().parent)
        if driver != "--gpu":
            prepend("LD_LIBRARY_PATH", Path(driver).resolve(strict=True).parent)
            if "KCACHE_TEST_PYTHON" in os.environ:
                prepend("PYTHONPATH", Path(os.environ["KCACHE_TEST_PYTHON"], "numpy"))
        os.environ["KCACHE_TEST_RESTARTED"] = "1"
        os.execv(sys.executable, [sys.executable, *sys.argv])

    support = importlib.import_module("support")
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    with support.Daemon() as daemon:
        os.environ["KCACHE_SOCKET"] = daemon.socket
        if driver == "--gpu" and daemon.status()["gpu"] is None:
            print("The gpu suite is skipped: the NVIDIA driver is missing or shows no GPU.")
            return SKIPPED
        tests = {
            f"{file.removesuffix('_test')}: {name.removeprefix('test_')}": test
            for file in (["gpu_test"] if driver == "--gpu" else WITHOUT_GPU)
            for name, test in vars(importlib.import_module(file)).items()
            if name.startswith("test_")
        }
        chosen = [name for name in tests if not words or any(word in name for word in words)]
        return int(not chosen or not all([run_test(name, tests[name], support) for name in chosen]))


if __name__ == "__main__":
    sys.exit(main())
