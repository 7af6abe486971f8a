#!/bin/bash
# Programs that were built against each release run on the present library. A folder in releases/
# has the header of one release, and the list of what its library exported.
# Usage: releases_test.sh BUILD SOURCE VERSION
build=$1 source=$2 version=$3
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
releases=$source/tests/library/releases
export LD_LIBRARY_PATH=$build:$build/tests/fake_driver
"$build/kcached" --socket "$scratch/socket" --cache-dir "$scratch/cache" --device 0 2>"$scratch/log" &
daemon=$!
trap 'kill "$daemon"; wait "$daemon"; rm -rf "$scratch"' EXIT
until KCACHE_SOCKET=$scratch/socket "$build/kcache" status >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.02
done

# Each as NAME@VERSION.
symbols_of_map() {
    awk '/^KCACHE_/ { version = $1 } /^ +kcache_/ { sub(";", "", $1); print $1 "@" version }' "$1" | sort
}

exported() {
    nm -D --defined-only "$build/libkcache.so" | awk '$2 != "A" { sub("@@", "@", $3); print $3 }' | sort
}

a_program_of_each_release_runs() {
    local release
    for release in "$releases"/*/; do
        cc -I"$release" "$source/tests/library/old_program.c" -o "$scratch/program" -L"$build" -lkcache \
            "$build/tests/fake_driver/libcuda.so.1"
        same "$("$scratch/program" "$scratch/socket")" "second has its second parameter at 8
nothing is launched with 2048 threads a block; CUDA allows 1024"
    done
}

every_symbol_of_each_release_is_exported_in_its_version() {
    local release
    for release in "$releases"/*/; do
        (($(symbols_of_map "$release/libkcache.map" | wc -l) > 30))
        same "$(comm -23 <(symbols_of_map "$release/libkcache.map") <(exported))" ""
    done
}

# A change to the interface needs a new version, and a folder for it.
the_present_release_is_among_them() {
    local present=$releases/${version%.*}
    same "$(exported)" "$(symbols_of_map "$present/libkcache.map")"
    same "$(cc -fpreprocessed -dD -E -P "$source/client/include/kcache.h" 2>/dev/null)" \
        "$(cc -fpreprocessed -dD -E -P "$present/kcache.h" 2>/dev/null)"
}

run_tests a_program_of_each_release_runs every_symbol_of_each_release_is_exported_in_its_version \
    the_present_release_is_among_them
