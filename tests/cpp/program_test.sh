#!/bin/bash
# program_test.sh BUILD SOURCE [COMPILER-OPTION...]
# Builds and runs program.cpp, on the fake driver or, with KCACHE_TEST_GPU, on a real GPU.
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
trap 'stop_daemon "$build/kcache"; rm -rf "$scratch"' EXIT
if [[ -z ${KCACHE_TEST_GPU:-} ]]; then
    export LD_LIBRARY_PATH=$build/tests/fake_driver
elif [[ -z $("$build/kcached-probe" 2>/dev/null) ]]; then
    echo "The gpu suite is skipped: the NVIDIA driver is missing or shows no GPU."
    skip
fi

c++ -std=c++17 -Wall -Wextra -Wpedantic -Wshadow -Werror "${@:3}" -I"$source/client/include" \
    "$source/tests/cpp/program.cpp" -o "$scratch/program" -L"$build" -lkcache -Wl,-rpath,"$build" -ldl
export KCACHE_SOCKET=$scratch/socket
"$build/kcached" --cache-dir "$scratch/cache" --device 0 2>"$scratch/log" &
until "$build/kcache" status >/dev/null 2>&1; do
    kill -0 $!
    sleep 0.02
done
"$scratch/program"
