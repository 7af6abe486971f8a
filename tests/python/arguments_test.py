"""What each type of parameter takes. The fake driver's `echo` gives back the bytes that it got."""

import contextlib
import ctypes
import functools
import math
import pickle
import random
import struct
import warnings
from fractions import Fraction

import kcache
from doubles import CupyArray, Interface, takes_fast_path
from kcache._parameters import parse_type
from support import ONE, SAXPY, compiles, needs, raises, unique, write

TYPES = ["bool", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long long"]
TYPES += ["unsigned long", "float", "double", "__half", "__nv_bfloat16", "float2", "int3", "Pair", "Mode"]
TYPES += ["cuda::std::complex<float>", "float *", "const float *", "const float4 *", "float2 *", "void *"]
TYPES += ["unsigned *", "Pair *", "const __nv_bfloat16 *", "float &", "const float (*)[3]", "const float **"]
TYPES += ["Box<const float *>"]
PRELUDE = """
struct __half { short bits; };
struct __nv_bfloat16 { short bits; };
namespace cuda { namespace std { template <class T> struct complex { T real, imag; }; } }
template <class T> struct Box { T value; };
struct Pair { int count; float weight; };
enum Mode { FAST };
template <class T> __global__ void echo(void *out, T value) {}
"""


@functools.cache
def echoes():
    return kcache.compile(PRELUDE, kernels=[f"echo<{name}>" for name in TYPES]), CupyArray([0] * 64, "uint8")


def packed(type_name, value, is_general=False):
    module, out = echoes()
    kernel = module[f"echo<{type_name}>"]
    (kernel._launch if is_general else kernel)(out, value, **ONE)
    offset, size = kernel.params[1]
    return bytes(out.read()[offset : offset + size])


def check(type_name, value, layout, *wanted):
    for _ in range(2):  # The second launch may take the fast path.
        assert packed(type_name, value) == struct.pack(layout, *(wanted or [value])), (type_name, value)


def test_integers_fit_or_are_refused():
    formats = {"signed char": "b", "unsigned char": "B", "short": "h", "unsigned short": "H", "int": "i"}
    for name, layout in (formats | {"unsigned": "I", "long long": "q", "unsigned long": "Q"}).items():
        bits = struct.calcsize(layout) * 8
        least, most = (-(1 << bits - 1), (1 << bits - 1) - 1) if layout.islower() else (0, (1 << bits) - 1)
        for value in (least, most, 0, True):
            check(name, value, layout)
        for value in (least - 1, most + 1, 10**5000):
            raises(OverflowError, f"holds {least} to {most}", packed, name, value)
        raises(TypeError, "pass an int", packed, name, 3.0)
    check("bool", 1, "?")
    raises(OverflowError, "holds 0 to 1", packed, "bool", 2)
    raises(TypeError, "argument 2 of echo<int> is a str, but its parameter is int", packed, "int", "3")
    raises(TypeError, "NoneType", packed, "int", None)
    raises(TypeError, "array.item()", packed, "int", CupyArray([3], "int32"))


def test_floats_are_rounded_but_never_lost():
    for name, layout in {"float": "f", "double": "d", "__half": "e"}.items():
        for value in (0.1, -0.0, 3, math.inf, Fraction(1, 4), ctypes.c_float(0.5)):
            check(name, value, layout, getattr(value, "value", value))
        assert math.isnan(struct.unpack(layout, packed(name, math.nan))[0])
        raises(OverflowError, "too large", packed, name, 10**400)
        raises(ValueError, "exactly", packed, name, 2049 if name == "__half" else 2**53 + 1)
        raises(TypeError, "complex", packed, name, 1j)
    check("float", 1e-40, "f")
    check("float", 2**40, "f")
    raises(ValueError, "exactly", packed, "float", 2**24 + 1)
    raises(OverflowError, "too large for float32", packed, "float", 1e39)
    raises(OverflowError, "too large for float16", packed, "__half", 65520.0)
    raises(ValueError, "as 0", packed, "float", 1e-50)
    # Ties go to the even neighbour, and a value just above a tie is not rounded twice.
    for value, bits in {1.0: 0x3F80, 1 + 2**-8: 0x3F80, 1 + 2**-8 + 2**-40: 0x3F81, -3.3e38: 0xFF78}.items():
        check("__nv_bfloat16", value, "H", bits)
    raises(OverflowError, "too large for bfloat16", packed, "__nv_bfloat16", 3.4e38)


def test_vectors_structs_and_enums():
    class Pair(ctypes.Structure):
        _fields_ = [("count", ctypes.c_int), ("weight", ctypes.c_float)]

    check("int3", (1, -2, 3), "3i", 1, -2, 3)
    check("float2", 1 + 2j, "2f", 1, 2)
    check("cuda::std::complex<float>", 1 + 2j, "2f", 1, 2)
    check("Pair", Pair(7, 0.5), "if", 7, 0.5)
    check("Pair", struct.pack("if", 7, 0.5), "if", 7, 0.5)
    check("Mode", ctypes.c_int(1), "i", 1)
    raises(TypeError, "has 4 bytes, but its parameter, Pair, has 8", packed, "Pair", b"four")
    raises(TypeError, "pass 3 numbers", packed, "int3", (1, 2))
    raises(TypeError, "pass an int", packed, "int3", (1, 2, 0.5))
    raises(TypeError, "pass bytes", packed, "Mode", 1)
    raises(TypeError, "pass bytes", packed, "Box<const float *>", CupyArray([1]))


def test_numpy_scalars_count_by_their_values():
    numpy = needs("numpy")
    check("int", numpy.int64(-5), "i", -5)
    check("int", numpy.array(6), "i", 6)
    check("bool", numpy.bool_(True), "?", True)
    check("double", numpy.float32(0.5), "d", 0.5)
    check("float", numpy.float64(0.1), "f", 0.1)
    check("float", numpy.int32(3), "f", 3)
    check("float2", numpy.complex128(1 + 2j), "2f", 1, 2)
    check("Pair", numpy.array((7, 0.5), "i4,f4"), "if", 7, 0.5)
    assert takes_fast_path(echoes()[0]["echo<int>"], echoes()[1], numpy.int64(1))
    raises(OverflowError, "holds", packed, "int", numpy.int64(2**31))
    raises(OverflowError, "holds", packed, "unsigned", numpy.int32(-1))
    raises(TypeError, "pass an int", packed, "int", numpy.float32(1))
    raises(TypeError, "timedelta64", packed, "long long", numpy.timedelta64(5, "ns"))
    raises(TypeError, "pass 2 numbers", packed, "float2", numpy.float64(1))
    raises(TypeError, "ndarray", packed, "int", numpy.array([1, 2]))
    raises(TypeError, "Kernel.run", packed, "float *", numpy.zeros(3, "f4"))


def test_the_fast_path_agrees_with_the_general_path():
    numpy, generator = needs("numpy"), random.Random(17)
    kinds = [int, float, bool, numpy.int8, numpy.uint32, numpy.int64, numpy.uint64, numpy.bool_]
    kinds += [numpy.float16, numpy.float32, numpy.float64]

    def outcome(*args):
        try:
            return packed(*args)
        except (TypeError, ValueError, OverflowError) as error:
            return repr(error)

    for _ in range(4000):
        exponent = generator.choice([0, 1, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 128, -126, -149, -150])
        number = generator.choice([1, -1]) * 2**exponent + generator.choice([-1, 0, 0, 1])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                value = generator.choice(kinds)(number)
        except OverflowError:
            continue
        name = generator.choice(TYPES[:11])
        assert outcome(name, value, True) == outcome(name, value, False), (name, value)


def test_a_pointer_takes_arrays_of_its_element_type():
    floats, doubles = CupyArray([1, 2, 3, 4]), CupyArray([1, 2], "float64")
    for name in ("float *", "const float4 *", "float2 *", "float &", "const float (*)[3]"):
        check(name, floats, "Q", floats.address)
        raises(TypeError, "is an array of float64", packed, name, doubles)
    for name, element in [("void *", "int64"), ("Pair *", "uint8"), ("const float **", "int64")] + [
        ("float2 *", "complex64"),
        ("const __nv_bfloat16 *", "bfloat16"),
    ]:
        array = CupyArray([0], element)
        check(name, array, "Q", array.address)
    raises(TypeError, "convert the array to uint32", packed, "unsigned *", CupyArray([-1], "int32"))
    check("float *", None, "Q", 0)
    check("float *", CupyArray([]), "Q", 0)
    check("float *", ctypes.c_void_p(0x1230), "Q", 0x1230)
    raises(TypeError, "ctypes.c_void_p(address)", packed, "float *", floats.address)
    raises(TypeError, "is a list", packed, "float *", [1.0])
    raises(TypeError, "reference", packed, "float &", None)
    raises(ValueError, "is empty", packed, "float &", CupyArray([]))
    floats.data.ptr += 4
    raises(ValueError, "not aligned to the 16 bytes", packed, "const float4 *", floats)


# ---- extern "C" ----


def types_and_compiles(source, **keywords):
    module = kcache.compile(unique(source), **keywords)
    before = compiles()
    return module["echo"].types, compiles() - before


def test_a_plain_declaration_is_read_without_a_compile():
    source = """
        // extern "C" __global__ void echo(double *out) {}
        #if 1
        #include <stdint.h>
        #endif
        extern "C" { __global__ void __launch_bounds__(32) echo(
            const float* __restrict__ in, /* double, */ unsigned long long,
            uint8_t *mask, void *p, unsigned n) {} }
    """
    types, count = types_and_compiles(source.replace("\n", "\r\n"))
    assert types == [
        "const float* __restrict__ in",
        "unsigned long long",
        "uint8_t *mask",
        "void *p",
        "unsigned n",
    ]
    assert count == 0


def test_random_declarations_are_read_as_the_compiler_reads_them():
    generator = random.Random(17)
    bases = [
        "bool",
        "char",
        "signed char",
        "short int",
        "unsigned",
        "long unsigned int",
        "long long",
        "float",
    ]
    bases += ["double", "size_t", "float4", "uchar3", "longlong2", "dim3", "int8_t", "uint64_t", "intptr_t"]
    forms = [
        "%s",
        "const %s",
        "%s*",
        "const %s *",
        "%s const* __restrict__",
        "%s * const",
        "volatile %s *",
        "%s &",
    ]

    def declaration(position):
        return generator.choice(forms) % generator.choice(bases) + generator.choice(["", f" p{position}"])

    lists = [", ".join(map(declaration, range(6))) for _ in range(30)]
    twins = 'extern "C" __global__ void c{0}_({1}) {{}}\n__global__ void cpp{0}_({1}) {{}}\n'
    source = "#include <stdint.h>\n" + "".join(twins.format(*pair) for pair in enumerate(lists))
    module = kcache.compile(source.encode("utf-16"), arch="compute_80")
    before = compiles()
    for number in range(len(lists)):
        for read, mangled in zip(module[f"c{number}_"].types, module[f"cpp{number}_"].types):
            assert parse_type(read)[1:] == parse_type(mangled)[1:], (read, mangled)
    assert compiles() == before

    marks = [*bases, *"*&<>()[],: ", "const", "complex<float>", "é"]
    for _ in range(3000):
        with contextlib.suppress(ValueError):
            module.kernel("c0_", "".join(generator.choices(marks, k=generator.randrange(12))) + ",,,,,").types  # noqa: B018


def test_the_compiler_is_asked_if_the_text_may_mislead():
    kernel = 'extern "C" __global__ void echo(%s *p) {}\n'
    write("other.h", kernel % "double")
    namesake = '#include "other.h"\nnamespace inner { %s void echo(float *p) {} }'
    for source, keywords in [
        ("typedef double real;\n" + kernel % "real", {}),
        ("typedef double half;\n" + kernel % "half", {}),
        ("#define float double\n" + kernel % "float", {}),
        ('#include "a.h"\n' + kernel % "float", {"headers": {"a.h": "#define float double"}}),
        (kernel % "REAL", {"options": ["-DREAL=double"]}),
        (namesake % "__device__", {"options": ["-I."]}),
        (namesake % "__global__", {"options": ["-I."]}),
        ("#if 0\n" + kernel % "float" + '#else\n#include "other.h"\n#endif', {"options": ["-I."]}),
        ("#define UNUSED \\\n" + kernel % "float" + '#include "other.h"', {"options": ["-I."]}),
    ]:
        assert types_and_compiles(source, **keywords) == (["double*"], 1), source


def test_types_are_not_taken_from_a_header_that_has_changed():
    write("real.h", "typedef float real;\n")
    module = kcache.compile(
        unique('#include "real.h"\nextern "C" __global__ void echo(real *p) {}'), options=["-I."]
    )
    write("real.h", "typedef double real;\n")
    assert module["echo"].types is None


def test_without_a_source_the_caller_gives_the_types():
    module = kcache.import_image(kcache.compile(unique(SAXPY)).cubin)
    x, y = Interface([1, 2]), Interface([10, 20])
    assert module["saxpy"].types is None
    raises(TypeError, 'module.kernel("saxpy", "', module["saxpy"], 2.0, x, y, 2, **ONE)
    raises(TypeError, "argument 2 of saxpy", module["saxpy"], ctypes.c_float(2), x, y, 2, **ONE)
    addresses = ctypes.c_void_p(x.address), ctypes.c_void_p(y.address)
    module["saxpy"](ctypes.c_float(2), *addresses, ctypes.c_int(2), grid=1, block=2)
    saxpy = pickle.loads(pickle.dumps(module.kernel("saxpy", "float, const float *, float y[], int")))
    saxpy(2.0, x, y, 2, grid=1, block=2)
    assert y.read() == [14, 28]
    raises(ValueError, "it has 4 parameters, not 1", module.kernel, "saxpy", "float")
    raises(ValueError, "parameter 1 has 4 bytes", module.kernel, "saxpy", "double, float *, float *, int")


def test_a_small_array_is_not_taken_for_the_value_of_an_unknown_parameter():
    numpy, saxpy = needs("numpy"), kcache.import_image(kcache.compile(unique(SAXPY)).cubin)["saxpy"]
    for y in (numpy.zeros(1), numpy.zeros(()), bytearray(8), memoryview(bytes(8)), (ctypes.c_float * 2)()):
        raises(TypeError, "give its types", saxpy.run, numpy.float32(1), None, y, numpy.int32(0), **ONE)
