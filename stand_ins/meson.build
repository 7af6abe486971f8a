# The standard headers that NVRTC lacks, as thin maps onto libcu++. kcached seeks them last.
#
# Names come into std one by one. A using-directive would be shorter, but after "using namespace
# std" it would make every sqrt ambiguous between libcu++'s and NVRTC's own.
#
#   include   headers to include: libcu++'s, or other stand-ins
#   global    names that NVRTC declares
#   11 14 17  names of libcu++'s, by the C++ standard that brought them
#   part      NAME.part holds more

# cmath.part has templates for the first group, as NVRTC's overloads do not promote as std's do.
promoting_functions = '''acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp
    exp2 expm1 fabs fdim floor fmax fmin fmod hypot lgamma log log10 log1p log2 logb nearbyint
    nextafter pow remainder rint round sin sinh sqrt tan tanh tgamma trunc'''.split()
plain_functions = 'fma frexp ilogb ldexp llrint llround lrint lround modf remquo scalbn'.split()
math_names = plain_functions + ['abs']
foreach name : promoting_functions + plain_functions
    math_names += name + 'f'
endforeach

integer_types = ['intptr_t', 'uintptr_t', 'intmax_t', 'uintmax_t']
foreach bits : ['8', '16', '32', '64']
    foreach kind : ['int', 'uint', 'int_fast', 'uint_fast', 'int_least', 'uint_least']
        integer_types += kind + bits + '_t'
    endforeach
endforeach

value_traits = '''alignment_of extent is_abstract is_arithmetic is_array is_assignable is_base_of is_class
    is_compound is_const is_constructible is_convertible is_copy_assignable is_copy_constructible
    is_default_constructible is_destructible is_empty is_enum is_floating_point is_function
    is_fundamental is_integral is_lvalue_reference is_member_function_pointer is_member_pointer
    is_move_assignable is_move_constructible is_nothrow_constructible is_nothrow_move_assignable
    is_nothrow_move_constructible is_object is_pointer is_polymorphic is_reference
    is_rvalue_reference is_same is_scalar is_signed is_standard_layout is_trivial
    is_trivially_constructible is_trivially_copy_constructible is_trivially_copyable
    is_trivially_default_constructible is_trivially_destructible is_union is_unsigned is_void
    is_volatile rank'''.split()
type_traits = '''add_const add_cv add_lvalue_reference add_pointer add_rvalue_reference add_volatile
    aligned_storage common_type conditional decay enable_if make_signed make_unsigned
    remove_all_extents remove_const remove_cv remove_extent remove_pointer remove_reference
    remove_volatile underlying_type'''.split()
traits_17 = '''bool_constant conjunction conjunction_v disjunction disjunction_v invoke_result
    invoke_result_t is_invocable is_invocable_v negation negation_v void_t'''.split()
traits_14 = []
foreach name : value_traits
    traits_17 += name + '_v'
endforeach
foreach name : type_traits
    traits_14 += name + '_t'
endforeach

headers = {
    'assert.h': {},
    'float.h': {'include': ['<cuda/std/cfloat>'], 'part': true},
    'inttypes.h': {'include': ['"stdint.h"'], 'part': true},
    'limits.h': {'include': ['<cuda/std/climits>']},
    # libcu++ defines INFINITY and NAN unasked, and would warn of ours if it came later.
    'math.h': {'include': ['<cuda/std/cmath>'], 'part': true},
    'stdarg.h': {},
    'stdbool.h': {},
    'stddef.h': {'include': ['<cuda/std/cstddef>'], 'part': true},
    'stdint.h': {'include': ['<cuda/std/cstdint>']},
    'stdio.h': {},
    'stdlib.h': {'part': true},
    'string.h': {'part': true},
    'time.h': {},

    'cassert': {},
    'cfloat': {'include': ['"float.h"']},
    'cinttypes': {'include': ['"cstdint"', '"inttypes.h"']},
    'climits': {'include': ['"limits.h"']},
    'cmath': {'include': ['"math.h"', '<cuda/std/type_traits>'], 'global': math_names, 'part': true},
    'cstdarg': {'global': ['va_list']},
    'cstddef': {'include': ['"stddef.h"'], 'global': ['ptrdiff_t', 'size_t'], '11': ['nullptr_t'], '17': ['byte']},
    'cstdint': {'include': ['"stdint.h"'], 'global': integer_types + ['size_t']},
    'cstdio': {'global': ['printf', 'size_t']},
    'cstdlib': {'include': ['"stdlib.h"'], 'global': ['abs', 'free', 'labs', 'llabs', 'malloc', 'size_t']},
    'cstring': {'include': ['"string.h"'], 'global': ['memcmp', 'memcpy', 'memmove', 'memset', 'size_t', 'strcmp', 'strlen']},
    'ctime': {'global': ['clock', 'clock_t']},

    'algorithm': {'include': ['<cuda/std/array>', '"utility"'], 'part': true},
    'array': {'include': ['<cuda/std/array>', '"cstddef"'], '11': ['array', 'begin', 'end', 'get'], '17': ['data', 'empty', 'size']},
    'atomic': {
        'include': ['<cuda/std/atomic>'],
        '11': '''atomic atomic_flag atomic_ref atomic_thread_fence memory_order memory_order_acq_rel
            memory_order_acquire memory_order_relaxed memory_order_release memory_order_seq_cst'''.split(),
    },
    'bit': {
        'include': ['<cuda/std/bit>'],
        '20': 'bit_cast bit_ceil bit_floor bit_width countl_zero countr_zero has_single_bit popcount rotl rotr'.split(),
    },
    'complex': {
        'include': ['<cuda/std/complex>', '"cmath"'],
        '11': ['arg', 'complex', 'conj', 'imag', 'norm', 'polar', 'proj', 'real'],
        'part': true,
    },
    'functional': {
        'include': ['<cuda/std/functional>', '"utility"'],
        '11': '''bit_and bit_or bit_xor cref divides equal_to greater greater_equal less less_equal
            logical_and logical_not logical_or minus modulus multiplies negate not_equal_to plus ref
            reference_wrapper'''.split(),
        '17': ['invoke'],
    },
    'initializer_list': {'global': ['size_t']},
    'iterator': {
        'include': ['<cuda/std/iterator>'],
        '11': '''advance begin bidirectional_iterator_tag distance end forward_iterator_tag
            input_iterator_tag iterator_traits next output_iterator_tag prev
            random_access_iterator_tag reverse_iterator'''.split(),
    },
    'limits': {'include': ['<cuda/std/limits>'], 'part': true},
    'new': {'global': ['size_t']},
    'numeric': {'include': ['<cuda/std/numeric>'], '11': ['accumulate', 'inner_product', 'iota'], '17': ['gcd', 'lcm']},
    'optional': {'include': ['<cuda/std/optional>'], '17': ['make_optional', 'nullopt', 'nullopt_t', 'optional']},
    'ratio': {'include': ['<cuda/std/ratio>'], '11': ['ratio', 'ratio_add', 'ratio_divide', 'ratio_multiply', 'ratio_subtract']},
    'span': {'include': ['<cuda/std/span>', '"cstddef"'], '17': ['dynamic_extent', 'span']},
    'tuple': {
        'include': ['<cuda/std/tuple>', '"utility"'],
        '11': ['forward_as_tuple', 'get', 'ignore', 'make_tuple', 'tie', 'tuple', 'tuple_cat'],
        '14': ['tuple_element_t'],
        '17': ['apply', 'tuple_size_v'],
    },
    'type_traits': {
        'include': ['<cuda/std/type_traits>', '"cstddef"'],
        '11': value_traits + type_traits + ['false_type', 'integral_constant', 'true_type'],
        '14': traits_14,
        '17': traits_17,
        '20': ['is_constant_evaluated', 'remove_cvref', 'remove_cvref_t', 'type_identity', 'type_identity_t'],
    },
    'utility': {
        'include': ['<cuda/std/utility>', '"type_traits"'],
        '11': ['declval', 'get', 'make_pair', 'pair', 'swap'],
        '14': '''exchange index_sequence index_sequence_for integer_sequence make_index_sequence
            make_integer_sequence'''.split(),
        '17': ['as_const'],
    },
    'variant': {'include': ['<cuda/std/variant>'], '17': ['get', 'get_if', 'holds_alternative', 'monostate', 'variant', 'visit']},
}

foreach name, header : headers
    lines = []
    foreach included : header.get('include', [])
        lines += '#include ' + included
    endforeach
    foreach group : ['global', '11', '14', '17', '20']
        if group in header
            scope = group == 'global' ? '::' : '::cuda::std::'
            lines += group == 'global' ? [] : '#if __cplusplus >= 20' + group + '00L'
            lines += 'namespace std {'
            foreach used : header[group]
                lines += 'using ' + scope + used + ';'
            endforeach
            lines += group == 'global' ? '}' : '}\n#endif'
        endif
    endforeach
    if 'part' in header
        lines += import('fs').read(name + '.part').strip()
    endif
    configure_file(
        input: 'header.in',
        output: name,
        configuration: {'name': name, 'body': '\n'.join(lines)},
        install_dir: helpers_dir / 'stand_ins',
    )
endforeach
