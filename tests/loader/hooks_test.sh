#!/bin/bash
# hooks_test.sh BUILD_DIR SOURCE_DIR native|aarch64
# Runs programs that use a fake NVRTC, alone and under the drop-in; for aarch64, in an emulator.
build=$1 source=$2 processor=$3 tests=()
# shellcheck source=tests/loader/common.sh
. "$source/tests/loader/common.sh"
# shellcheck source=tests/loader/calls.sh
. "$here/calls.sh"
# shellcheck source=tests/loader/lookups.sh
. "$here/lookups.sh"

if [[ $processor == aarch64 ]] && ! (needs aarch64-linux-gnu-gcc aarch64-linux-gnu-g++ qemu-aarch64); then
    echo "The aarch64 suite is skipped: it needs g++-aarch64-linux-gnu and qemu-user"
    run_tests skip
    skip
fi
prepare
run_tests "${tests[@]}"
