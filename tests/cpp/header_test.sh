#!/bin/bash
# header_test.sh SOURCE: what compilers make of kcache.hpp. program_test.sh covers g++ for C++17.
source=$1
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
trap 'rm -rf "$scratch"' EXIT
here=$source/tests/cpp
options=(-fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -I"$source/client/include")

gcc_has_no_warning_for_cxx20() {
    c++ -std=c++20 "${options[@]}" "$here/program.cpp"
}

clang_has_no_warning_for_cxx17_or_cxx20() {
    needs clang++
    clang++ -std=c++17 "${options[@]}" "$here/program.cpp"
    clang++ -std=c++20 "${options[@]}" "$here/program.cpp"
}

# --cuda runs nvcc's own front end, and the host compiler then reads what that has written.
nvcc_compiles_both_kinds_of_launch() {
    needs nvcc
    nvcc -std=c++17 --Werror all-warnings -I"$source/client/include" -x cu --cuda "$here/program.cpp" \
        -o "$scratch/program.ii"
    c++ -std=c++17 -fsyntax-only "$scratch/program.ii"
}

# Prints the number of each line that has an error, with that error. An error within a template comes
# after the line that led to it.
errors_by_line() {
    c++ -std=c++17 "${options[@]}" -fno-diagnostics-show-caret "$1" 2>&1 |
        awk -F: -v file="$1" '$1 == file && $2 ~ /^[0-9]+$/ { line = $2 } / error: / { print line, $0 }' || true
}

each_misuse_is_refused_at_compile_time() {
    local errors marks line words
    errors=$(errors_by_line "$here/refusals.cpp")
    marks=$(awk -F'// refused: ' 'NF == 2 { print NR, $2 }' "$here/refusals.cpp")
    same "$(cut -d ' ' -f 1 <<<"$errors" | sort -nu)" "$(cut -d ' ' -f 1 <<<"$marks")"
    while read -r line words; do
        [[ $(grep "^$line " <<<"$errors") == *"$words"* ]] || same "$(grep "^$line " <<<"$errors")" "$words"
    done <<<"$marks"
}

run_tests gcc_has_no_warning_for_cxx20 clang_has_no_warning_for_cxx17_or_cxx20 \
    nvcc_compiles_both_kinds_of_launch each_misuse_is_refused_at_compile_time
