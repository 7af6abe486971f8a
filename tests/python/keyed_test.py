"""Keyed results: who runs the generator, what comes back, and which keys are equal."""

import collections
import dataclasses
import decimal
import enum
import functools
import logging
import os
import re
import sys
import textwrap
import threading
import types
import typing
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kcache
from support import SAXPY, Daemon, needs, raises, run_python, write


def fresh():
    """A result that tells one run of a generator from another."""
    return uuid.uuid4().hex


def test_a_hit_is_exactly_what_was_made():
    key = fresh()
    made = {"code": b"\0\xff" * 50_000, "text": "é\ud800\0", (1, b""): [None, True, 2**80, -0.0, ("bytes",)]}
    made |= {"nested": {"bytes": 1, "list": {}}, "infinite": float("inf")}
    assert kcache.get_or_make(key, lambda: made) is made
    assert repr(kcache.get_or_make(key, fresh)) == repr(made)
    assert kcache.get_or_make(key, lambda: None, name="other") is None
    assert kcache.get_or_make(key, fresh, name="other") is None
    for unfit in (bytearray(), {1}, collections.OrderedDict(), [object()]):
        raises(TypeError, "cannot hold", kcache.get_or_make, fresh(), lambda unfit=unfit: unfit)


def test_one_caller_makes_the_result_for_all():
    key, barrier = fresh(), threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        results = set(pool.map(lambda _: (barrier.wait(), kcache.get_or_make(key, fresh))[1], range(6)))
    assert len(results) == 1


def test_a_raise_hands_the_work_to_the_next_caller():
    key, waiters = fresh(), []
    with ThreadPoolExecutor(1) as pool:

        def fail():
            waiters.append(pool.submit(kcache.get_or_make, key, lambda: "second"))
            raise KeyError("mine")

        error = raises(KeyError, "mine", kcache.get_or_make, key, fail)
        assert waiters[0].result(60) == "second" and error.__traceback__


def test_the_cache_never_fails_a_job():
    warnings = []
    handler = logging.Handler()
    handler.emit = lambda record: warnings.append(record.getMessage())
    logging.getLogger("kcache").addHandler(handler)
    try:
        with Daemon() as daemon:
            client = daemon.client(timeout=0.2)

            def outlive_the_daemon():
                daemon.process.kill()
                daemon.process.wait()
                return "made"

            patient = daemon.client()
            assert kcache.get_or_make(1, outlive_the_daemon, client=patient) == "made" and len(warnings) == 1
            assert kcache.get_or_make(1, lambda: "again", client=client) == "again" and len(warnings) == 2
        key = fresh()
        assert kcache.get_or_make(key, lambda: kcache.get_or_make(key, lambda: "inner")) == "inner"
        assert kcache.get_or_make(key, lambda: "long", name="é" * 200) == "long"
    finally:
        logging.getLogger("kcache").removeHandler(handler)


@dataclasses.dataclass(frozen=True)
class Tile:
    rows: int
    sizes: list = dataclasses.field(default_factory=list)

    @property
    def area(self):
        return self.rows**2


class Layout(enum.IntEnum):
    ROWS = 1
    COLUMNS = 2


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


Point = collections.namedtuple("Point", "x y")


@kcache.cached
def generate(*args, **keywords):
    return fresh()


def annotated(kind):
    def kernel(x: kind):
        pass

    return kernel


def dispatcher(kind):
    emit = functools.singledispatch(lambda node: "any")
    emit.register(kind, lambda node: "special")
    return emit


def different_values():
    ring = [1]
    ring.append(ring)
    values = [
        None,
        0,
        1,
        -1,
        True,
        1.0,
        0.0,
        -0.0,
        1j,
        "1",
        b"1",
        bytearray(b"1"),
        "",
        b"",
        (),
        [],
        {},
        set(),
    ]
    values += [(1,), [1], {1}, frozenset({1}), {1: None}, ((1,),), ("a", "b"), ("ab",), ("a", ("b",)), ring]
    values += [
        {"a": 1, "b": 2},
        {"b": 2, "a": 1},
        collections.OrderedDict(a=1, b=2),
        range(2),
        slice(2),
        10**5000,
    ]
    values += [
        Tile(1),
        Tile(2),
        Tile(1, [1]),
        Tile,
        Layout.ROWS,
        Layout.COLUMNS,
        {*Layout},
        Point(1, 2),
        (1, 2),
    ]
    values += [
        Slotted(1),
        Slotted(2),
        Slotted(1).__init__,
        decimal.Decimal(1),
        re.compile("a"),
        re.compile("b"),
    ]
    values += [
        int,
        float,
        min,
        max,
        "a".join,
        "b".join,
        str.upper,
        os,
        re,
        re.sub,
        re.subn,
        list[int],
        list[str],
    ]
    values += [lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, lambda x=1: x, lambda x=2: x]
    values += [(lambda n: lambda: n)(n) for n in (1, 2)] + [functools.partial(min, n) for n in (1, 2)]
    values += [annotated(kind) for kind in (int, float, "int", typing.Optional[int], typing.TypeVar("T"))]
    values += [type("Made", (), {name: text}) for name in ("__doc__", "__version__") for text in "12"]
    values += [functools.cache(lambda: 1), functools.cache(lambda: 2), dispatcher(int), dispatcher(str)]
    values += [typing.NewType("N", kind) for kind in (int, str)] + [typing.TypeVar("T", bound=int)]
    values += [typing.TypeVar("T"), type("Homeless", (), {"__module__": None})()]
    return values + [kcache.compile(SAXPY, arch=arch) for arch in ("sm_80", "sm_90")]


def check_keys(make_values):
    results = [generate(value) for value in make_values()]
    clashes = [value for value, result in zip(make_values(), results) if results.count(result) > 1]
    assert not clashes, clashes
    unstable = [value for value, result in zip(make_values(), results) if generate(value) != result]
    assert not unstable, unstable


def test_different_arguments_have_different_keys():
    check_keys(different_values)
    assert len({generate(1, 2), generate((1, 2)), generate(1, b=2), generate(1, c=2)}) == 4


def test_numpy_arguments_count_by_type_shape_and_contents():
    numpy = needs("numpy")

    def values():
        large = numpy.zeros(5000)
        large[2500] = 1  # Its repr does not show this.
        arrays = [
            numpy.zeros(4, "f4"),
            numpy.zeros(4, "i4"),
            numpy.zeros((2, 2), "f4"),
            numpy.zeros(5000),
            large,
        ]
        return [
            *arrays,
            numpy.float32(1),
            numpy.float64(1),
            numpy.float32,
            numpy.dtype("f4"),
            numpy.add,
            numpy.sum,
            *map(numpy.random.default_rng, (1, 2)),
        ]

    check_keys(values)
    raises(TypeError, "cannot make a key", generate, numpy.frompyfunc(lambda x: x, 1, 1))


def test_what_cannot_be_keyed_is_refused_or_ignored():
    lock, runs = threading.Lock(), []
    tensor = type("Tensor", (), {"__dlpack__": None})()
    for value in (object(), lock, iter([1]), (n for n in [1]), Path("k.cu"), [{"deep": lock}], tensor):
        raises(TypeError, "kcache cannot make a key: args is a", generate, value)

    def guarded(size, scratch=lock, *, pad=0):
        with lock:
            runs.append(size)
            return size + pad

    raises(TypeError, "guarded -> lock is a _thread.lock", kcache.cached(guarded), 1)
    raises(TypeError, "ignore=[...]", kcache.cached, ignore="lock")
    raises(TypeError, "options are keywords", kcache.cached, "name")
    version = fresh()
    cached = kcache.cached(ignore=["lock", "runs", "scratch"], version=version)(guarded)
    assert [cached(1), cached(size=1, pad=0), cached(1, object()), cached(1, pad=5)] == [1, 1, 1, 6]
    assert runs == [1, 1] and cached.__name__ == "guarded"
    kcache.cached(ignore=["lock", "runs", "scratch"], version=version + "2")(guarded)(1)
    assert runs == [1, 1, 1]

    class Connection:
        def __init__(self, name):
            self.name, self.lock = name, threading.Lock()

        def __kcache_key__(self):
            return self.name

    assert generate(Connection("a")) == generate(Connection("a")) != generate(Connection("b"))


PROGRAM = {
    "main.py": """
        import logging, sys, uuid, kcache, settings
        from helpers import Emitter, indent
        log = logging.getLogger("generator")
        WORDS = {"alpha", "beta", "gamma", "delta"}

        @kcache.cached
        def inner(depth):
            return 100 if depth == 0 else inner(depth - 1)

        @kcache.cached
        def generate(size, names):
            from late import suffix
            log.debug("generating")
            parts = [indent(word) for word in WORDS if word in {"alpha", "beta", "x"}]
            return uuid.uuid4().hex, len(parts) + size * settings.TILE + inner(2), Emitter().emit(), suffix

        print(generate(4, frozenset("abcdef"))[0])
    """,
    "settings.py": "import threading\nTILE = 32\nUNUSED = 1\nLOCK = threading.Lock()\n",
    "helpers.py": """
        def indent(text, width=4):
            return pad(width) + text
        def pad(width):
            return " " * width
        class Base:
            prefix = "base"
        class Emitter(Base):
            def emit(self):
                return self.prefix + "emit"
    """,
    "late.py": "suffix = 'early'\n",
}


def test_a_key_is_the_same_elsewhere_and_changes_with_any_code_that_is_used():
    def result(folder, old="", new="", seed="1"):
        assert not old or sum(text.count(old) for text in PROGRAM.values()) == 1
        for name, text in PROGRAM.items():
            write(f"{folder}/{name}", text.replace(old, new))
        return run_python(Path(folder, "main.py"), PYTHONHASHSEED=seed)

    first = result("a")
    assert result("elsewhere", "        log = ", "\n\n        # moved\n        log = ", seed="2") == first
    assert result("a", "UNUSED = 1", "UNUSED = 2", seed="3") == first
    edits = [("size *", "size +"), ("TILE = 32", "TILE = 64"), ('"gamma"', '"other"'), ('" " *', '"." *')]
    edits += [
        ("width=4", "width=2"),
        ('"base"', '"root"'),
        ('"emit"', '"print"'),
        ("early", "late"),
        ("100", "200"),
    ]
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda number: result(f"edit{number}", *edits[number]), range(len(edits)))
    assert len({first, *results}) == 1 + len(edits)


def test_a_library_counts_by_its_version_or_by_its_files():
    script = """
        import sys, uuid, kcache
        sys.path.insert(0, sys.argv[1] + "/site-packages")
        import space.library
        print(kcache.cached(lambda: (uuid.uuid4().hex, space.library.emit()))()[0])
    """

    def result(folder, version, text, record=None):
        site = Path(folder, "site-packages")
        write(site / "space/library/__init__.py", f"__version__ = {version!r}\nemit = lambda: {text!r}\n")
        if record:
            write(site / "library-1.dist-info/direct_url.json", "{}")
            write(site / "library-1.dist-info/RECORD", f"space/library/__init__.py,sha256={record},1\n")
        return run_python(script, folder)

    results = [result("a", "1", "x"), result("b", "2", "x"), result("c", None, "x"), result("d", None, "y")]
    results += [result("e", "1", "x", "AAAA"), result("f", "1", "y", "BBBB")]
    assert len(set(results)) == len(results) and result("elsewhere", "1", "x") == results[0]


SETTINGS = {"tile": 32}


def test_a_global_that_changes_between_calls_is_seen():
    @kcache.cached
    def tile():
        return SETTINGS["tile"]

    assert tile() == 32
    SETTINGS["tile"] = 64
    assert tile() == 64


def module_of(text, name="program", file="/src/program.py"):
    """A module as it is after an import. The name must not be that of a real one."""
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = file
    exec(textwrap.dedent(text), vars(module))
    return module


def test_what_a_library_makes_at_run_time_counts_by_what_it_is_made_of():
    text = """
        __version__ = "1"
        def vector(lanes):
            class Vector:
                size = lanes
            return Vector
        def scaler(factor):
            return lambda x, factor=factor: x * factor
        def named(size):
            return type("vector", (), {"size": size})
        def formula(text):
            return eval("lambda x: " + text)
        def bound(n):
            return eval("lambda: n", globals() | {"n": n})
    """
    library = module_of(text, "factories", "/venv/site-packages/factories.py")
    makers = library.vector, library.scaler, library.named, library.bound
    check_keys(lambda: [make(n) for make in makers for n in (1, 2)] + [*map(library.formula, ("x", "-x"))])


def test_an_edit_that_is_reached_indirectly_is_seen():
    prelude = "import dataclasses, enum, sys, typing, kcache\n"
    for text in [
        "def emit_add(): return EDIT\ndef run(): return globals()['emit_' + 'add']()",
        "def emit_add(): return EDIT\ndef run(): return getattr(sys.modules[__name__], 'emit_add')()",
        "TILE = EDIT\ndef run(): return eval('TILE')",
        "__name__ = 'kernels_EDIT'\ndef run(): return int(__name__[-1])",
        """
        class Kind(enum.Enum):
            def __new__(cls, value, size):
                member = object.__new__(cls)
                member._value_, member.size = value, size
                return member
            FLOAT = 0, EDIT
        def run(): return Kind.FLOAT.size
        """,
        """
        @dataclasses.dataclass
        class Row:
            x: int = dataclasses.field(metadata={"size": EDIT})
        def run(): return dataclasses.fields(Row)[0].metadata["size"]
        """,
        """
        class Row(list[typing.Literal[EDIT]]): pass
        def run(): return Row.__orig_bases__[0].__args__[0].__args__[0]
        """,
        # To ignore an argument is not to ignore a global of the same name.
        """
        size = EDIT
        def helper(): return size
        @kcache.cached(ignore=["size"])
        def run(size=0): return helper()
        """,
        # What one function ignores may matter to another.
        """
        size = EDIT
        @kcache.cached(ignore=["size"])
        def first(): return 0
        def second(): return size
        def run(): return first() + second()
        """,
    ]:
        text = prelude + textwrap.dedent(text)
        runs = [kcache.cached(module_of(text.replace("EDIT", edit)).run)() for edit in "12"]
        assert runs == [1, 2], text


def test_an_import_that_is_not_reached_may_fail():
    write("needs_a_gpu.py", "raise RuntimeError('no GPU')")
    sys.path.insert(0, os.getcwd())
    try:
        text = "def run(has_gpu):\n    if has_gpu:\n        import needs_a_gpu\n    return 1"
        assert kcache.cached(module_of(text).run)(False) == 1
    finally:
        del sys.path[0]
