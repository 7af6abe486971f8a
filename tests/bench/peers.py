"""peers.py cupy|core SOURCE COUNT: prints the microseconds of each fetch of saxpy's function."""

import sys
import time
from pathlib import Path

peer, source, count = sys.argv[1], Path(sys.argv[2]).read_text(), int(sys.argv[3])

if peer == "cupy":
    import cupy

    cupy.cuda.runtime.free(0)  # makes the context

    def fetch():
        # Below the memo that RawKernel keeps in the process, so that each call is a hit on disk.
        return cupy.cuda.compiler._compile_module_with_cache(source).get_function("saxpy")
else:
    from cuda.core import Device, Program, ProgramOptions
    from cuda.core.utils import FileStreamProgramCache

    device = Device()
    device.set_current()
    cache = FileStreamProgramCache("core-cache")
    options = ProgramOptions(arch=f"sm_{device.arch}")

    def fetch():
        program = Program(source, code_type="c++", options=options)
        return program.compile("cubin", cache=cache).get_kernel("saxpy")


times = []
for _ in range(count):
    started = time.perf_counter()
    function = fetch()
    times.append((time.perf_counter() - started) * 1e6)
    del function
print(*times)
