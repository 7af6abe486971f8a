#!/bin/bash
# names_test.sh BUILD: the stand-ins against the host's C and C++ libraries, and against libcu++.
# No name is listed here. Each list is read from those libraries, so a name that is missing fails.
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/support/suite.sh
source "$here/../support/suite.sh"
build=$(realpath "$1")
trap 'stop_daemon "$build/kcache"; rm -rf "$scratch"' EXIT
cd "$scratch"

c_headers=(assert ctype float inttypes limits math stdarg stddef stdint stdio stdlib string time)

# compile FILE [OPTION]... The second try that opens all of libcu++ would hide a missing name.
compile() {
    "$build/kcache" compile "$1" --arch compute_90 -- "${@:2}" >/dev/null 2>log ||
        { cat log && return 1; }
    ! grep -e 'all of cuda::std' -e 'without the stand-in' log
}

# Prints the words of standard input that could name something public.
words() {
    grep -oE '\b[A-Za-z][A-Za-z0-9_]*' | sort -u |
        grep -vxE 'enum|namespace|operator|template|typename|decltype|typeof'
}

# declared_in SCOPE PRELUDE [OPTION]...: those names of standard input that the scope has under g++.
declared_in() {
    cat >candidates
    {
        echo "$2"
        sed 's/^/#undef /' candidates | grep -vxE '#undef (defined|and|or|not|xor|compl|bit(and|or)|.*_eq)'
        echo '#line 1 "candidate"'
        awk -v scope="$1" '{ print "namespace n" NR " { using " scope "::" $0 "; }" }' candidates
    } >probe.cc
    c++ -fsyntax-only -w -fno-diagnostics-show-caret "${@:3}" probe.cc 2>errors || true
    ! grep 'fatal error' errors >&2 || return 1
    awk -F: 'FILENAME == "errors" { if ($1 == "candidate") absent[$2]; next } !(FNR in absent)' \
        errors candidates
}

# macros_of HEADER: the macros that it has in strict C11.
macros_of() {
    comm -13 <(cc -std=c11 -dM -E -xc /dev/null | cut -d' ' -f2 | sort) \
        <(cc -std=c11 -dM -E -xc - <<<"#include <$1.h>" | cut -d' ' -f2 | sort) | grep '^[A-Za-z]'
}

each_c_header_has_all_of_c11() {
    local header count=0
    printf '#include <c%s>\n' "${c_headers[@]}" >all.h
    sed 's/<c\(.*\)>/<\1.h>/' all.h | cc -std=c11 -E -P -xc - | words >every_word
    declared_in '' '#include "all.h"' <every_word >global
    declared_in std '#include "all.h"' <global >in_std
    for header in "${c_headers[@]}"; do
        cc -std=c11 -E -P -xc - <<<"#include <$header.h>" | { words || true; } >own
        {
            echo "#include <c$header>"
            macros_of "$header" | sed 's/(.*//' | grep -vx static_assert | cat - <(comm -12 own global) |
                sed 's/.*/#ifndef &\nnamespace global { using ::&; }\n#endif/'
            comm -12 own in_std | sed 's/.*/namespace in_std { using std::&; }/'
        } >"$header.cu"
        compile "$header.cu"
        count=$((count + $(grep -c using "$header.cu" || true)))
    done
    ((count > 1000))
}

# These differ on purpose. The manual says how.
is_special='LDBL_|^DECIMAL_DIG|FAST(16|32)|math_errhandling|HUGE_VALL|MB_CUR_MAX'

each_constant_has_the_hosts_value() {
    local header
    printf '#include <%s.h>\n' "${c_headers[@]}" errno >all.h
    {
        for header in "${c_headers[@]}"; do macros_of "$header"; done
        cc -D_GNU_SOURCE -dM -E all.h | grep -oE '\bM_[A-Z0-9_]+f?\b'
        printf '%s\n' EDOM EILSEQ ERANGE
    } | grep '^[A-Z]' | grep -vE "\(|^PRI|^SCN|^NULL|^NAN|$is_special" | sort -u >constants
    {
        cat all.h
        echo 'int main(void) {'
        sed 's/.*/printf("static_assert(sizeof(&) == %zu \&\& & == (decltype(&))", sizeof(&)); \
            _Generic(&, float: 1, double: 1, default: 0) \
            ? printf(isinf((double)&) ? "(1.0 \/ 0.0)" : "%a", (double)&) \
            : printf("%lluULL", (unsigned long long)&); puts(", \\"&\\");");/' constants
        echo '}'
    } >values.c
    cc -w -D_GNU_SOURCE values.c -o values
    ./values | cat all.h - >values.cu
    (($(wc -l <constants) > 120))
    compile values.cu
}

# libcu++ declares these only so that it can mention them.
is_not_defined='stream|buf$|^w?ios|^basic_(ios|string)|string(_view)?$|^(vector|char_traits|terminate)$|^bad_'
# libcu++ has these under g++ alone, as NVRTC lacks the built-ins.
needs_builtin='^is_(corresponding_member|layout_compatible|pointer_interconvertible)'
# Some headers bring these in by chance. The headers that should have them do not.
is_elsewhere='^(uniform_int_distribution|default_delete|(make_)?unique(_ptr|_for_overwrite)?|(get|return)_temporary_buffer)$'

the_cpp_headers_have_all_of_libcudacxx() {
    local folder name standard includes=()
    while read -r folder; do includes+=("-I$folder"); done < <(
        "$build/kcached" --find-toolkit | tail -n +2 | grep -v stand_ins
    )
    for folder in "${includes[@]#-I}"; do [[ ! -d $folder/cuda/std ]] || break; done
    for name in "$build"/stand_ins/[a-z]*; do
        name=${name##*/}
        [[ $name == *.h || ! -f $folder/cuda/std/$name ]] || echo "$name"
    done | sort -u - <(printf '%s\n' algorithm new) >names
    sed 's/.*/#include <&>/' names >ours.h
    sed 's/.*/#if __has_include(<&>)\n#include <&>\n#endif/' names >hosts.h
    sed 's/<\([a-z_]*\)>/<cuda\/std\/\1>/' hosts.h | cat - <(sed 's/<.*>/<cuda\/std\/__algorithm_>/' hosts.h | head -n 3) >nvidias.h
    grep -rhv '^ *//' "$folder/cuda/std" | words | grep '^[a-z]' >every_word
    standard=-std=c++20
    declared_in std '#include "hosts.h"' "$standard" <every_word >in_host
    declared_in cuda::std '#include "nvidias.h"' "$standard" "${includes[@]}" <in_host |
        grep -vE "$is_not_defined|$needs_builtin|$is_elsewhere" >in_both
    (($(wc -l <in_both) > 700))
    sed 's/.*/namespace in_std { using std::&; }/' in_both | cat ours.h - >all.cu
    # No feature-test macro may promise more than the host's.
    c++ "$standard" -dM -E -xc++ hosts.h |
        awk '$2 ~ /^__cpp_lib_/ { print "#if " $2 " > " $3 "\n#error " $2 "\n#endif" }' >>all.cu
    compile all.cu "$standard"
}

the_functions_do_what_the_c_librarys_do() {
    # Before C++17, the stand-ins include no libcu++ that has this header.
    mkdir -p empty/cuda/std
    touch empty/cuda/std/numbers
    c++ -std=c++14 -w -fno-builtin -Iempty -iquote "$build/stand_ins" "$here/functions.cc" -o functions
    ./functions
}

run_tests each_c_header_has_all_of_c11 each_constant_has_the_hosts_value \
    the_cpp_headers_have_all_of_libcudacxx the_functions_do_what_the_c_librarys_do
