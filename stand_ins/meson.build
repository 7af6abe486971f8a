# Generates the stand-in headers, which replace the standard headers that NVRTC lacks, from
# c_names.txt and cpp_names.txt. kcached puts their folder last on the include path. The generated
# bytes are part of cache keys.
#
# Names come into std one by one. A using-directive would be shorter, but after
# "using namespace std" it would make every sqrt ambiguous between libcu++'s and NVRTC's own.
#
# When daemon/compiler/source/stand_in_names.c compiles a source again, it controls each name with
# these macros:
#
#   __KCACHE_OWN_name    leaves the name out, because the source defines that name itself.
#   __KCACHE_NEEDS_name  makes __kcache_on_demand.h declare a name that the source lacks, or makes
#                        a hidden function visible. A hidden function is in namespace __kcache,
#                        where it cannot win over a function of the source.
#   __KCACHE_RIVAL_name  keeps the name out of std, where "using namespace std" would make it
#                        compete with a function of the source. This has no effect on the names
#                        that every CCCL release has, which compete as they do under nvcc.
#
# Each entry of the `headers` dictionary may have these keys:
#
#   include    the headers that this header includes: libcu++'s, or other stand-ins
#   part       the file NAME.part has more of this header's text
#   wraps      the C header whose names, from c_names.txt, this header puts in std
#   global     more global names for std, which NVRTC or libcu++ declares
#   namespace  namespaces of libcu++ that get an alias in std
#   optional   the header is empty where libcu++ lacks it or refuses the C++ standard. Sources
#              test for such a header with __has_include, and often use none of it in device code.
#   implicit   nvcc includes this header into every source

fs = import('fs')

# cmath.part has templates for these, as NVRTC's overloads do not promote as std's do.
unary_functions = '''acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs floor
    lgamma log log10 log1p log2 logb nearbyint rint round sin sinh sqrt tan tanh tgamma trunc'''.split()
binary_functions = 'atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder'.split()
other_functions = 'fma frexp ilogb ldexp llrint llround lrint lround modf nan remquo scalbln scalbn'.split()
math_names = other_functions + ['abs']
foreach name : unary_functions + binary_functions + other_functions
    math_names += name + 'f'
endforeach

c_lines = fs.read('c_names.txt').replace('\n    ', '\t').split('\n') + ['[math.h host]']
foreach name : unary_functions + binary_functions
    parameters = name in unary_functions ? 'long double' : 'long double, long double'
    c_lines += f'@name@l: long double @name@l(@parameters@);'
endforeach

# Each width, with its type, the modifier for scanf, and its largest signed and unsigned values.
# The types must match libcu++'s, as libcu++ declares them even if they are declared already.
widths = {
    '8': ['char', 'hh', '127', '255'],
    '16': ['short', 'h', '32767', '65535'],
    '32': ['int', '', '2147483647', '4294967295U'],
    '64': ['long long', 'll', '0x7fffffffffffffffLL', '0xffffffffffffffffULL'],
}
integers = {'max': widths['64'], 'ptr': widths['64']}
foreach bits, width : widths
    integers += {bits: width, '_least' + bits: width, '_fast' + bits: width}
endforeach
# The C headers do without libcu++ where libcu++ cannot compile. From CUDA 13 on it refuses C++11
# and C++14, and every release clashes with a source's own typedef of one of these integers.
standard_suits = '(__cplusplus >= 201703L || !__has_include(<cuda/std/numbers>))'
integers_suit = []
foreach kind, width : integers
    integers_suit += f'!defined(__KCACHE_OWN_int@kind@_t) && !defined(__KCACHE_OWN_uint@kind@_t)'
    type = width[0]
    macro = kind.to_upper()
    c_lines += [
        '[stdint.h]',
        f'int@kind@_t: typedef signed @type@ int@kind@_t;',
        f'uint@kind@_t: typedef unsigned @type@ uint@kind@_t;',
        'INT@0@_MIN = (-@1@ - 1)'.format(macro, width[2]),
        'INT@0@_MAX = @1@'.format(macro, width[2]),
        'UINT@0@_MAX = @1@'.format(macro, width[3]),
        '[inttypes.h]',
    ]
    # printf takes a narrow integer as an int.
    foreach letter : ['d', 'i', 'o', 'u', 'x', 'X']
        ending = letter + macro.strip('_')
        c_lines += 'PRI@0@ = "@1@@2@"'.format(ending, width[1].strip('h'), letter)
        c_lines += letter == 'X' ? [] : 'SCN@0@ = "@1@@2@"'.format(ending, width[1], letter)
    endforeach
endforeach

c_lines += '[endian.h]'
foreach bits : ['16', '32', '64']
    type = 'unsigned ' + widths[bits][0]
    swap = f'@type@ y = 0;\tfor (int i = 0; i < @bits@; i += 8) y = y << 8 | (x >> i & 255);\treturn y;'
    foreach name, body : {f'htobe@bits@': swap, f'be@bits@toh': swap, f'htole@bits@': 'return x;', f'le@bits@toh': 'return x;'}
        c_lines += f'@name@: FUNCTION @type@ @name@(@type@ x) { @body@ }'
    endforeach
endforeach

headers = {
    '__kcache_features.h': {'implicit': true},
    'alloca.h': {},
    'assert.h': {'part': true},
    'ctype.h': {'include': ['"endian.h"'], 'implicit': true},
    'endian.h': {'implicit': true},
    'errno.h': {},
    'float.h': {'include': ['<cuda/std/cfloat>']},
    'inttypes.h': {'include': ['"stdint.h"']},
    'iso646.h': {},
    'limits.h': {'include': ['<cuda/std/climits>'], 'implicit': true},
    # libcu++ always defines INFINITY and NAN, and would warn if it came after our definitions.
    'math.h': {'include': ['<cuda/std/cmath>'], 'part': true, 'implicit': true},
    'memory.h': {'include': ['"string.h"']},
    'stdalign.h': {},
    'stdarg.h': {},
    'stdbool.h': {},
    'stddef.h': {'include': ['<cuda/std/cstddef>'], 'part': true, 'implicit': true},
    'stdint.h': {'include': ['<cuda/std/cstdint>'], 'part': true},
    'stdio.h': {'implicit': true},
    'stdlib.h': {'include': ['"endian.h"'], 'implicit': true},
    'string.h': {'implicit': true},
    'sys/types.h': {'include': ['"../endian.h"'], 'implicit': true},
    'time.h': {'part': true, 'implicit': true},

    'cassert': {'include': ['"assert.h"']},
    'cctype': {'wraps': 'ctype.h'},
    'cerrno': {'wraps': 'errno.h'},
    'cfloat': {'wraps': 'float.h'},
    'cinttypes': {'wraps': 'inttypes.h', 'include': ['"cstdint"']},
    'climits': {'wraps': 'limits.h'},
    'cmath': {'wraps': 'math.h', 'include': ['<cuda/std/type_traits>'], 'global': math_names, 'part': true, 'implicit': true},
    'cstdarg': {'global': ['va_list']},
    'cstdbool': {'wraps': 'stdbool.h'},
    'cstddef': {'wraps': 'stddef.h', 'global': ['ptrdiff_t', 'size_t'], 'implicit': true},
    'cstdint': {'wraps': 'stdint.h', 'global': ['size_t']},
    'cstdio': {'wraps': 'stdio.h', 'global': ['printf', 'size_t']},
    'cstdlib': {'wraps': 'stdlib.h', 'global': ['abs', 'free', 'labs', 'llabs', 'malloc', 'size_t'], 'implicit': true},
    'cstring': {'wraps': 'string.h', 'global': ['memcpy', 'memset', 'size_t']},
    'ctime': {'wraps': 'time.h', 'global': ['clock', 'clock_t', 'size_t']},

    'algorithm': {'include': ['<cuda/std/array>', '"utility"'], 'part': true, 'implicit': true},
    'complex': {'include': ['<cuda/std/complex>', '"cmath"'], 'part': true},
    'functional': {'include': ['<cuda/std/functional>', '"utility"'], 'part': true},
    'initializer_list': {'global': ['size_t']},
    'limits': {'include': ['<cuda/std/limits>'], 'part': true, 'implicit': true},
    'new': {'global': ['size_t'], 'part': true},
    'numbers': {'include': ['<cuda/std/numbers>'], 'namespace': ['numbers']},
    'type_traits': {'include': ['<cuda/std/type_traits>', '"cstddef"'], 'implicit': true},
    'utility': {'include': ['<cuda/std/utility>', '"type_traits"'], 'implicit': true},
    'chrono': {'include': ['<cuda/std/chrono>', '"ratio"'], 'namespace': ['chrono']},
    'ranges': {'include': ['<cuda/std/ranges>', '"iterator"'], 'namespace': ['ranges']},
}
foreach name : ['atomic', 'barrier', 'bit', 'bitset', 'latch', 'numeric', 'ratio', 'semaphore', 'source_location']
    headers += {name: {'include': [f'<cuda/std/@name@>']}}
endforeach
foreach name : '''array concepts expected inplace_vector iterator mdspan memory optional span tuple
        variant'''.split()
    headers += {name: {'include': [f'<cuda/std/@name@>', '"utility"']}}
endforeach
foreach name : '''barrier bitset chrono concepts expected inplace_vector latch mdspan memory numbers
        ranges semaphore source_location'''.split()
    headers += {name: headers[name] + {'optional': true}}
endforeach

# For each header: the lines that declare its names, and the names that std gets from the header.
declarations = {}
std_names = {}
foreach name, header : headers
    declarations += {name: []}
    std_names += {name: []}
endforeach
# The lines of __kcache_on_demand.h. Where possible a name comes without the rest of its header,
# because the rest may clash with the source's own names.
on_demand = []
# The hidden functions, each with the lines that declare it.
hidden = {}
# The macros that nvcc has with no include, each with its header.
implicit_macros = {}

foreach line : c_lines
    if line.startswith('[')
        section = line.substring(1, -1).split()
        header = section[0]
        is_implicit = 'implicit' in headers[header]
        continue
    elif line == '' or line.startswith('#')
        continue
    endif
    name = line.split()[0].split('(')[0].split(':')[0]
    include = header == 'math.h' ? '' : f'#include "@header@"\n'
    if line.startswith(name + ':')
        text = line.replace(f'@name@: ', '').replace('\t', '\n    ')
        is_hidden = text.startswith('FUNCTION') or text.startswith('template')
        text = text.replace('FUNCTION', 'template <class = void> __device__ inline')
        if 'host' in section
            on_demand += (f'#if defined(__KCACHE_NEEDS_@name@) || defined(__KCACHE_NEEDS_std_@name@)\n'
                + f'@include@extern "C" __device__ @text@\n'
                + (text.contains('#define') ? '' : f'namespace std { using ::@name@; }\n') + '#endif')
            continue
        endif
        # A function is left out if the source has replaced a name that the function uses.
        condition = f'!defined(__KCACHE_OWN_@name@) && !defined(__KCACHE_HAS_@name@)'
        callees = ''
        foreach earlier : text.contains('__device__') ? std_names[header] : []
            if text.contains(earlier)
                condition += f' && !defined(__KCACHE_OWN_@earlier@)'
                callees += text.contains(earlier + '(') ? hidden.get(earlier, '') : ''
            endif
        endforeach
        if is_hidden
            condition += f' && !defined(@name@)'
            text = f'namespace __kcache {\n@text@\n}'
        endif
        text = f'#if @condition@\n#define __KCACHE_HAS_@name@\n@text@\n#endif'
        if is_hidden
            hidden += {name: text + '\n'}
            text += f'\n#if defined(__KCACHE_NEEDS_@name@) && defined(__KCACHE_HAS_@name@)\nusing __kcache::@name@;\n#endif'
        endif
        std_names += {header: std_names[header] + name}
        demanded = header in ['endian.h', 'math.h', 'stddef.h', 'sys/types.h'] ? callees + text : include
    else
        text = (f'#if !defined(__KCACHE_OWN_@name@) && !defined(@name@)\n#define '
            + line.replace(' = ', ' ') + '\n#endif')
        demanded = header == 'limits.h' ? include : text
        public_header = header.startswith('_') ? 'limits.h' : header
        implicit_macros += is_implicit ? {name: public_header} : {}
    endif
    declarations += {header: declarations[header] + text}
    on_demand += is_implicit ? f'#if defined(__KCACHE_NEEDS_@name@)\n@demanded@\n#endif' : []
endforeach

# The names of std that nvcc has with no include, each with its header. The names listed here
# are declared in .part files; the loops below add the others.
implicit_std_names = {'numeric_limits': 'limits', 'max': 'algorithm', 'min': 'algorithm'}
foreach name : unary_functions + binary_functions + ['isfinite', 'isinf', 'isnan', 'signbit']
    implicit_std_names += {name: 'cmath'}
endforeach

foreach line : fs.read('cpp_names.txt').split('\n')
    if line.startswith('[')
        section = line.substring(1, -1).split()
        header = section[0]
        standards = section[1].split('-')
        condition = '__cplusplus >= 20@0@00L'.format(standards[0])
        condition += standards.length() == 1 ? '' : ' && __cplusplus < 20@0@99L'.format(standards[1])
        # <cstddef> and <cmath> may have had to do without libcu++.
        condition += 'wraps' in headers[header] ? ' && ' + ' && '.join(integers_suit) : ''
        condition += section[2] == 'any' ? '' : ' && CCCL_VERSION >= @0@000'.format(section[2].replace('.', '00'))
    elif line.startswith('__cpp_lib_')
        name = line.split()[0]
        definition = line.replace(' = ', ' ')
        declarations += {header: declarations[header] + f'#if @condition@ && !defined(@name@)\n#define @definition@\n#endif'}
        implicit_macros += 'implicit' in headers[header] ? {name: header} : {}
    elif line != '' and not line.startswith('#')
        lines = [f'#if @condition@', 'namespace std {']
        foreach name : line.split()
            rival = section[2] == 'any' ? '' : f' && !defined(__KCACHE_RIVAL_@name@)'
            lines += f'#if !defined(__KCACHE_OWN_@name@)@rival@\nusing ::cuda::std::@name@;\n#endif'
            if 'implicit' in headers[header] and name not in implicit_std_names
                implicit_std_names += {name: header}
            endif
        endforeach
        declarations += {header: declarations[header] + lines + ['}', '#endif']}
    endif
endforeach

configurations = {}
foreach name, header : headers
    up = name.contains('/') ? '../' : ''
    lines = name.endswith('.h') and not name.startswith('_') ? [f'#include "@up@__kcache_features.h"'] : []
    wrapped_names = 'wraps' in header ? std_names[header['wraps']] : []
    lines += 'wraps' in header ? '#include "@0@"'.format(header['wraps']) : []
    foreach included : header.get('include', [])
        if included.startswith('<') and (name.endswith('.h') or 'wraps' in header)
            lines += '#if @0@\n#include @1@\n#endif'.format(' && '.join([standard_suits] + integers_suit), included)
        else
            lines += '#include ' + included
        endif
    endforeach
    lines += 'part' in header ? fs.read(name + '.part').strip() : []
    foreach used : header.get('global', []) + wrapped_names
        condition = used in wrapped_names ? f' && defined(__KCACHE_HAS_@used@)' : ''
        condition += used in hidden ? f' && defined(__KCACHE_NEEDS_std_@used@)' : ''
        scope = used in hidden ? '__kcache' : ''
        lines += f'#if !defined(__KCACHE_OWN_@used@)@condition@\nnamespace std { using @scope@::@used@; }\n#endif'
        implicit_std_names += 'implicit' in header ? {used: name} : {}
    endforeach
    foreach space : header.get('namespace', [])
        lines += f'#if !defined(__KCACHE_OWN_@space@)\nnamespace std { namespace @space@ = ::cuda::std::@space@; }\n#endif'
    endforeach
    lines += declarations[name]
    if 'optional' in header
        # daemon/compiler/diagnostics/hints.c looks for the start of this line.
        lines = [f'#if __has_include(<cuda/std/@name@>) && @standard_suits@'] + lines + ['#endif']
    endif
    configurations += {name: {
        'name': name,
        'once': name.contains('assert') ? '' : '#pragma once',
        'body': '\n'.join(lines),
    }}
    if not name.contains('/')
        configure_file(input: 'header.in', output: name, configuration: configurations[name], install_dir: helpers_dir / 'stand_ins')
    endif
endforeach
subdir('sys')
configure_file(input: 'assert_on.in', output: '__kcache_assert_on.h', copy: true, install_dir: helpers_dir / 'stand_ins')

foreach name, header : implicit_std_names
    on_demand += f'#if defined(__KCACHE_NEEDS_std_@name@)\n#include "@header@"\n#endif'
endforeach
configure_file(
    input: 'on_demand.in',
    output: '__kcache_on_demand.h',
    configuration: {'body': '\n'.join(on_demand)},
    install_dir: helpers_dir / 'stand_ins',
)

# The rows of a table for daemon/compiler/diagnostics/warnings.c.
implicit_macro_rows = []
foreach name, header : implicit_macros
    implicit_macro_rows += f'{"@name@", "@header@"},'
endforeach
