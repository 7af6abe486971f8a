"""As nvrtc_user.c, through cuda-bindings. It knows the words that describe a program, and compile."""

import ctypes
import hashlib
import sys
from pathlib import Path

ctypes.CDLL(sys.argv[1])  # the bindings take the one that is loaded

from cuda.bindings import nvrtc  # noqa: E402


def compile_and_print(job):
    names = [header.split(b"=", 1)[0] for header in job["header"]]
    texts = [header.split(b"=", 1)[1] for header in job["header"]]
    source = Path(job["file"][0].decode()).read_bytes()
    name = job["name"][-1] if job["name"] else b""
    result, program = nvrtc.nvrtcCreateProgram(source, name, len(names), texts, names)
    for kernel in job["kernel"]:
        print("add:", nvrtc.nvrtcAddNameExpression(program, kernel))
    (result,) = nvrtc.nvrtcCompileProgram(program, len(job["option"]), job["option"])
    print("compile:", int(result))
    for output in ("ProgramLog", "CUBIN", "PTX", "LTOIR"):
        result, size = getattr(nvrtc, f"nvrtcGet{output}Size")(program)
        data = bytearray(size or 0)
        got = getattr(nvrtc, f"nvrtcGet{output}")(program, data)
        print(output, result, got, size, hashlib.sha256(data).hexdigest())
    for kernel in job["kernel"]:
        print(nvrtc.nvrtcGetLoweredName(program, kernel))
    print(nvrtc.nvrtcDestroyProgram(program))


print(nvrtc.nvrtcVersion())
for word in sys.argv[2:]:
    key, _, value = word.partition("=")
    if key == "file":
        job = {part: [] for part in ("file", "name", "option", "kernel", "header")}
    if key == "compile":
        compile_and_print(job)
    else:
        job[key].append(value.encode())
