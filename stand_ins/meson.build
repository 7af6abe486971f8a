# The standard headers that NVRTC lacks, as thin maps onto libcu++. kcached seeks them last.
#
# Names come into std one by one, from cpp_names.txt. A using-directive would be shorter, but after
# "using namespace std" it would make every sqrt ambiguous between libcu++'s and NVRTC's own.
#
# daemon/compiler/stand_in_names.c steers each name through two macros, when it compiles again.
# __KCACHE_OWN_name leaves out a name that the source defines itself. __KCACHE_NEEDS_name makes
# __kcache_on_demand.h declare a name that the source lacks.
#
#   include    headers to include: libcu++'s, or other stand-ins
#   part       NAME.part holds more
#   wraps      the C header whose names, from c_names.txt, this header puts in std
#   global     more global names for std, which NVRTC or libcu++ declares
#   namespace  namespaces of libcu++'s, for std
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

# printf takes a narrow integer as an int, and scanf must know its width.
integer_types = ['intptr_t', 'uintptr_t', 'intmax_t', 'uintmax_t']
modifiers = {'MAX': 'll', 'PTR': 'll'}
foreach bits, modifier : {'8': 'hh', '16': 'h', '32': '', '64': 'll'}
    modifiers += {bits: modifier, 'LEAST' + bits: modifier, 'FAST' + bits: modifier}
    foreach kind : ['int', 'uint', 'int_fast', 'uint_fast', 'int_least', 'uint_least']
        integer_types += kind + bits + '_t'
    endforeach
endforeach
c_lines += '[inttypes.h]'
foreach type, modifier : modifiers
    foreach letter : ['d', 'i', 'o', 'u', 'x', 'X']
        c_lines += 'PRI@0@@1@ = "@2@@0@"'.format(letter, type, modifier.replace('h', ''))
        c_lines += letter == 'X' ? [] : f'SCN@letter@@type@ = "@modifier@@letter@"'
    endforeach
endforeach

headers = {
    'alloca.h': {},
    'assert.h': {'part': true},
    'ctype.h': {'implicit': true},
    'errno.h': {},
    'float.h': {'include': ['<cuda/std/cfloat>']},
    'inttypes.h': {'include': ['"stdint.h"']},
    'iso646.h': {},
    'limits.h': {'include': ['<cuda/std/climits>'], 'implicit': true},
    'math.h': {'part': true, 'implicit': true},
    'memory.h': {'include': ['"string.h"']},
    'stdalign.h': {},
    'stdarg.h': {},
    'stdbool.h': {},
    'stddef.h': {'include': ['<cuda/std/cstddef>'], 'part': true, 'implicit': true},
    'stdint.h': {'include': ['<cuda/std/cstdint>'], 'part': true},
    'stdio.h': {'implicit': true},
    'stdlib.h': {'implicit': true},
    'string.h': {'implicit': true},
    'sys/types.h': {'implicit': true},
    'time.h': {'part': true, 'implicit': true},

    'cassert': {'include': ['"assert.h"']},
    'cctype': {'wraps': 'ctype.h'},
    'cerrno': {'wraps': 'errno.h'},
    'cfloat': {'wraps': 'float.h'},
    'cinttypes': {'wraps': 'inttypes.h', 'include': ['"cstdint"']},
    'climits': {'wraps': 'limits.h'},
    'cmath': {'wraps': 'math.h', 'include': ['<cuda/std/type_traits>'], 'global': math_names, 'part': true, 'implicit': true},
    'cstdarg': {'global': ['va_list']},
    'cstddef': {'wraps': 'stddef.h', 'global': ['ptrdiff_t', 'size_t'], 'implicit': true},
    'cstdint': {'wraps': 'stdint.h', 'global': integer_types + ['size_t']},
    'cstdio': {'wraps': 'stdio.h', 'global': ['printf', 'size_t']},
    'cstdlib': {'wraps': 'stdlib.h', 'global': ['abs', 'free', 'labs', 'llabs', 'malloc', 'size_t'], 'implicit': true},
    'cstring': {'wraps': 'string.h', 'global': ['memcpy', 'memset', 'size_t']},
    'ctime': {'wraps': 'time.h', 'global': ['clock', 'clock_t', 'size_t']},

    'algorithm': {'include': ['<cuda/std/array>', '"utility"'], 'part': true, 'implicit': true},
    'complex': {'include': ['<cuda/std/complex>', '"cmath"'], 'part': true},
    'functional': {'include': ['<cuda/std/functional>', '"utility"'], 'namespace': ['placeholders'], 'part': true},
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

# For each header, the lines that declare its names, and those names that std gets from it.
declarations = {}
std_names = {}
foreach name, header : headers
    declarations += {name: []}
    std_names += {name: header.get('global', [])}
endforeach
# A macro or a typedef comes alone, as the rest of its header may clash with the source's own.
on_demand = []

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
        text = text.replace('FUNCTION', 'template <class = void> __device__ inline')
        if 'host' in section
            on_demand += (f'#if defined(__KCACHE_NEEDS_@name@) || defined(__KCACHE_NEEDS_std_@name@)\n'
                + f'@include@extern "C" __device__ @text@\n'
                + (text.contains('#define') ? '' : f'namespace std { using ::@name@; }\n') + '#endif')
            continue
        endif
        text = (f'#if !defined(__KCACHE_OWN_@name@) && !defined(__KCACHE_HAS_@name@)\n'
            + f'#define __KCACHE_HAS_@name@\n@text@\n#endif')
        std_names += {header: std_names[header] + name}
        demanded = header in ['math.h', 'stddef.h', 'sys/types.h'] ? text : include
    elif line.contains(' = ')
        text = (f'#if !defined(__KCACHE_OWN_@name@) && !defined(@name@)\n#define '
            + line.replace(' = ', ' ') + '\n#endif')
        demanded = text
    else
        foreach macro : line.split()
            on_demand += f'#if defined(__KCACHE_NEEDS_@macro@)\n@include@#endif'
        endforeach
        continue
    endif
    declarations += {header: declarations[header] + text}
    on_demand += is_implicit ? f'#if defined(__KCACHE_NEEDS_@name@)\n@demanded@\n#endif' : []
endforeach

# The names of std that nvcc has with no include, each with its header. Parts declare these first.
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
        condition += section[2] == 'any' ? '' : ' && CCCL_VERSION >= @0@000'.format(section[2].replace('.', '00'))
    elif line != '' and not line.startswith('#')
        lines = [f'#if @condition@', 'namespace std {']
        foreach name : line.split()
            lines += f'#if !defined(__KCACHE_OWN_@name@)\nusing ::cuda::std::@name@;\n#endif'
            if 'implicit' in headers[header] and name not in implicit_std_names
                implicit_std_names += {name: header}
            endif
        endforeach
        declarations += {header: declarations[header] + lines + ['}', '#endif']}
    endif
endforeach

configurations = {}
foreach name, header : headers
    lines = []
    used_names = header.get('global', [])
    if 'wraps' in header
        lines += '#include "@0@"'.format(header['wraps'])
        used_names += std_names[header['wraps']]
    endif
    foreach included : header.get('include', [])
        # CUDA 13's libcu++ refuses C++11 and C++14, although these of its headers would serve.
        if name.endswith('.h') and included.startswith('<')
            lines += '#if __cplusplus < 201703L && !defined(@0@)\n#define @0@\n#endif'.format('CCCL_IGNORE_DEPRECATED_CPP_DIALECT')
        endif
        lines += '#include ' + included
    endforeach
    lines += 'part' in header ? fs.read(name + '.part').strip() : []
    foreach used : used_names
        lines += f'#if !defined(__KCACHE_OWN_@used@)\nnamespace std { using ::@used@; }\n#endif'
        implicit_std_names += 'implicit' in header ? {used: name} : {}
    endforeach
    foreach space : header.get('namespace', [])
        lines += f'#if !defined(__KCACHE_OWN_@space@)\nnamespace std { namespace @space@ = ::cuda::std::@space@; }\n#endif'
    endforeach
    configurations += {name: {
        'name': name,
        'once': name.contains('assert') ? '' : '#pragma once',
        'body': '\n'.join(lines + declarations[name]),
    }}
    if not name.contains('/')
        configure_file(input: 'header.in', output: name, configuration: configurations[name], install_dir: helpers_dir / 'stand_ins')
    endif
endforeach
subdir('sys')

foreach name, header : implicit_std_names
    on_demand += f'#if defined(__KCACHE_NEEDS_std_@name@)\n#include "@header@"\n#endif'
endforeach
configure_file(
    input: 'on_demand.in',
    output: '__kcache_on_demand.h',
    configuration: {'body': '\n'.join(on_demand)},
    install_dir: helpers_dir / 'stand_ins',
)
