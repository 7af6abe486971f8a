"""Requests, modules, errors and clients."""

import multiprocessing
import os
import pickle
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kcache
from support import SAXPY, Daemon, compiles, program, raises, run_python, unique, write

BROKEN = "__global__ void k() {\n  undeclared();\n}\n"


def test_a_module_has_its_outputs_and_its_table():
    source = unique(SAXPY + "__global__ void __launch_bounds__(64) other(double *) { int unused; }")
    module = kcache.compile(source, arch="sm_90", name="mine.cu")
    assert (module.origin, module.arch, len(module.id)) == ("compiled", "sm_90", 32)
    assert module.cubin.startswith(b"\x7fELF") and module.image == module.cubin and module.ltoir is None
    assert ".entry saxpy" in module.ptx and "mine.cu" in module.log and "unused" in module.log
    assert module.compile_seconds > 0 and "-arch=sm_90" in module.options
    assert list(module.variables.values()) == [4] and module.undefined == []
    assert sorted(kernel.name for kernel in module.kernels) == ["other", "saxpy"]
    assert module["saxpy"].params == ((0, 4), (8, 8), (16, 8), (24, 4)) and module["saxpy"].registers > 0
    other = module["other"]
    assert (other.symbol, other.signature, other.max_threads) == ("_Z5otherPd", "other(double*)", 64)
    assert "other" in module and "another" not in module
    assert raises(kcache.NotFoundError, "saxpy", module.kernel, "saxpi").code == "not_found"

    again = kcache.compile(source, arch="sm_90", name="mine.cu")
    assert (again.origin, again.id, again.cubin) == ("memory", module.id, module.cubin)
    assert kcache.open_module(module.id).cubin == module.cubin
    assert [kernel.name for kernel in kcache.import_image(module.ptx).kernels] == ["saxpy", "other"]
    assert kcache.import_image(module.cubin).cubin == module.cubin


def test_every_field_of_a_request_arrives():
    write("include/size.h", "#define SIZE 3\n")
    write("kernels/beside.h", "#define BESIDE 5\n")
    write("scale.cu", "__device__ float scale(float x) { return 2 * x; }\n")
    source = write(
        "kernels/k.cu",
        """
        #include "size.h"
        #include "beside.h"
        #include "given.h"
        static_assert(SIZE * BESIDE * GIVEN * DEFINED == 1155, "");
        __device__ float scale(float), shift(float);
        template <class T> __global__ void k(T *p) { *p = shift(scale(*p)); }
        """,
    )
    module = kcache.compile(
        source,
        options=(option for option in ["-I", Path("include"), "-DDEFINED=11"]),
        headers={"given.h": "#define GIVEN 7 // é".encode("utf-16")},
        kernels=["k<float>"],
        links=[Path("scale.cu"), ("shift.cu", "__device__ float shift(float x) { return x + 1; }")],
        compiler="nvrtc",
    )
    assert module.lowered_name("k<float>") == module["k"].symbol == "_Z1kIfEvPT_"
    assert module.undefined == [] and any(header.endswith("size.h") for header in module.headers)
    assert kcache.compile(SAXPY, arch="compute_90").cubin is None
    assert kcache.compile(unique(SAXPY), explain=True).explanation
    assert kcache.compile(SAXPY, raw=True, arch="sm_90").options == ["-arch=sm_90"]


def test_an_edited_header_is_seen():
    source = '#include "n.h"\n__device__ char table[N];'
    for size in (3, 40):
        write("n.h", f"#define N {size}\n")
        assert kcache.compile(source, options=["-I."]).variables == {"table": size}


def test_a_source_may_be_saved_in_any_usual_way():
    text = unique(SAXPY + "// größe\n")
    wanted = kcache.compile(text).cubin
    for saved in (
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n"),
        bytearray(text, "utf-8"),
    ):
        assert kcache.compile(saved).cubin == wanted


def test_wrong_arguments_are_named():
    for kind, words, keywords in [
        (TypeError, "options=[...]", {"options": "-DN=1"}),
        (TypeError, "kernels=[...]", {"kernels": "saxpy"}),
        (TypeError, "links=[...]", {"links": Path("a.cu")}),
        (TypeError, "not set", {"options": {"-DA", "-UA"}}),
        (TypeError, "not NoneType", {"options": None}),
        (TypeError, "each of options must be a str, not int", {"options": ["-I", 3]}),
        (TypeError, "sm_90", {"arch": 90}),
        (TypeError, "no keyword 'option'", {"option": []}),
        (TypeError, "headers must map", {"headers": ["a.h"]}),
        (TypeError, "kcache.Client", {"client": "/run/socket"}),
        (ValueError, "NUL", {"options": ["-DA\0-DB"]}),
        (ValueError, "NUL", {"name": "a\0b"}),
        (ValueError, "NUL", {"headers": {"a.h": "int a;\0int b;"}}),
        (ValueError, "'nvcc'", {"compiler": "gcc"}),
        (ValueError, "is a path", {"links": ["__device__ void f() {}"]}),
        (FileNotFoundError, "absent.o", {"links": ["absent.o"]}),
        (kcache.Error, "sm_11", {"arch": "sm_11"}),
    ]:
        raises(kind, words, kcache.compile, SAXPY, **keywords)
    raises(TypeError, "the source must be", kcache.compile, 3)
    raises(ValueError, "pathlib.Path('k.cu')", kcache.compile, "k.cu")
    raises(FileNotFoundError, "k.cu", kcache.compile, Path("k.cu"))
    raises(kcache.Error, "NUL", kcache.compile, "int a;\0int b;")
    raises(kcache.Error, "source", kcache.compile)
    raises(kcache.Error, "hex digits", kcache.open_module, "12")
    raises(kcache.NotFoundError, "", kcache.open_module, "0" * 32)
    raises(TypeError, "sources=[...]", kcache.compile_many, SAXPY)
    raises(ValueError, "seconds", kcache.Client, timeout=0)


def test_without_a_gpu_the_cure_is_worded_for_python():
    os.environ["FAKE_DRIVER_FAILS"] = "1"
    try:
        with Daemon() as daemon:
            raises(kcache.Error, 'as in arch="sm_90"', kcache.compile, SAXPY, client=daemon.client())
    finally:
        del os.environ["FAKE_DRIVER_FAILS"]


def test_an_error_has_its_code_sentence_and_log_even_after_pickling():
    error = raises(kcache.CompileError, "undeclared", kcache.compile, BROKEN, name="b.cu")
    assert error.code == "compile" and error.message == str(error) and "b.cu(2)" in error.log
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), copy.code, copy.message, copy.log) == (
        type(error),
        "compile",
        error.message,
        error.log,
    )
    assert raises(kcache.Error, "absent", kcache.Client, "absent", start=False).code == "no_daemon"


def test_compile_many_gives_each_request_its_outcome():
    template = unique("__device__ char table[N + M];")
    requests = [template, {"source": template, "options": ["-DN=5", "-DM=2"]}, BROKEN, template]
    outcomes = kcache.compile_many(requests, options=iter(["-DN=1", "-DM=2"]), return_exceptions=True)
    assert [outcomes[at].variables["table"] for at in (0, 1, 3)] == [3, 7, 3]
    assert isinstance(outcomes[2], kcache.CompileError) and "undeclared" in outcomes[2].log
    raises(kcache.CompileError, "undeclared", kcache.compile_many, [SAXPY, BROKEN])
    assert kcache.compile_many([]) == []


def test_threads_share_one_compile():
    source, before, barrier = unique(SAXPY), compiles(), threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        modules = list(pool.map(lambda _: (barrier.wait(), kcache.compile(source))[1], range(6)))
    assert compiles() == before + 1 and [module.origin for module in modules].count("compiled") == 1


def describe(module):
    return module.origin, module.cubin, [kernel.name for kernel in module.kernels]


def test_modules_and_errors_cross_a_pool():
    source = unique(SAXPY)
    renamed = kcache.compile(unique("__global__ void made_up_17() {}"), any_names=["made_up_17"])
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            module = pool.apply(kcache.compile, [source])
            assert module.cubin == kcache.compile(source).cubin
            assert pool.apply(describe, [module]) == describe(module)
            assert pool.apply(describe, [renamed])[2] == ["made_up_17"]
            assert "undeclared" in raises(kcache.CompileError, "", pool.apply, kcache.compile, [BROKEN]).log


def test_a_pickled_module_outlives_its_entry_but_never_changes():
    write("n.h", "#define N 3\n")
    with kcache.Client(repeats=False) as client:
        module = kcache.compile(
            unique('#include "n.h"\n__device__ char table[N];'), options=["-I."], client=client
        )
    pickled = pickle.dumps(module)
    subprocess.run([program("kcache"), "rm", module.id], check=True, capture_output=True)
    assert pickle.loads(pickled).cubin == module.cubin
    subprocess.run([program("kcache"), "rm", module.id], check=True, capture_output=True)
    write("n.h", "#define N 40\n")
    raises(kcache.NotFoundError, "another module", describe, pickle.loads(pickled))


def test_a_client_keeps_to_its_own_daemon():
    with Daemon() as daemon:
        with daemon.client(timeout=100, frozen=[os.getcwd()]) as client:
            module = kcache.compile(SAXPY, client=client)
            copy = pickle.loads(pickle.dumps(client))
        assert module.origin == "compiled" and kcache.status(client=copy)["compiles"] == 1
        raises(ValueError, "the client is closed", kcache.compile, SAXPY, client=client)
        assert module.cubin and pickle.loads(pickle.dumps(module)).cubin == module.cubin


def test_entries_are_listed_as_data():
    with Daemon() as daemon, daemon.client() as client:
        started = time.time()
        module = kcache.compile(SAXPY, arch="sm_90", name="é.cu", client=client)
        kcache.get_or_make(1, lambda: b"result", name="generated", client=client)
        raises(kcache.CompileError, "", kcache.compile, BROKEN, name="broken.cu", client=client)
        listed = {entry.name: entry for entry in kcache.entries(client=client)}
        assert listed["é.cu"][:6] == (module.id, "module", "é.cu", "sm_90", "saxpy", 1)
        assert (
            listed["é.cu"].users == [os.getuid()] and started - 2 < listed["é.cu"].created < time.time() + 2
        )
        assert listed["é.cu"].bytes > 0 and listed["é.cu"].hits == 0 and not listed["é.cu"].is_error
        assert listed["generated"].kind == "keyed" and listed["broken.cu"].is_error
        assert [entry.id for entry in kcache.entries("sax*", client=client)] == [module.id]
        assert [len(kcache.entries(limit=limit, client=client)) for limit in (0, 2, None)] == [0, 2, 3]


def test_compiling_imports_nothing_heavy_and_loads_no_cuda():
    script = f"""
import sys
before = set(sys.modules)
import kcache
assert kcache.compile({SAXPY!r}).cubin
light = "kcache", "_", "atexit", "encodings"
print(*sorted(name for name in set(sys.modules) - before if not name.startswith(light)))
assert "libcuda" not in open("/proc/self/maps").read()
assert all(getattr(kcache, name) for name in kcache.__all__) and "numpy" not in sys.modules
"""
    assert (imported := run_python(script)) == "", imported
