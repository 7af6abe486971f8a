#!/bin/bash
# install_test.sh BUILD_DIR SOURCE_DIR
# Installs the build somewhere else than its prefix, and uses it from there as a user would.
build=$1 source=$2
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"

DESTDIR=$scratch/root meson install -C "$build" --no-rebuild --quiet
installed() { find "$scratch/root" -name "$1" ! -type d -print -quit; }
kcache=$(find "$scratch/root" -name kcache -type f -perm -u+x)
libdir=$(dirname "$(installed libkcache.a)")

trap 'stop_daemon "$kcache"; rm -rf "$scratch"' EXIT

package() {
    PKG_CONFIG_SYSROOT_DIR=$scratch/root PKG_CONFIG_LIBDIR=$libdir/pkgconfig pkg-config "$@" kcache
}

# The program has a buffer_free of its own, as libkcache has inside.
build_and_run() {
    cat >"$scratch/user.c" <<'PROGRAM'
#include <kcache.h>
#include <stdio.h>
#ifdef __cplusplus
extern "C"
#endif
int buffer_free(void) { return 0; }
int main(void) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    kcache_request request = KCACHE_REQUEST_INIT;
    kcache_client *client;
    kcache_module *module;
    request.source = "__global__ void hello() {}";
    request.arch = "sm_90";
    if (kcache_connect(&options, &client) || kcache_compile(client, &request, &module))
        return puts(kcache_last_error()->message);
    puts(kcache_module_kernel(module, config.shared_bytes)->name);
    return buffer_free();
}
PROGRAM
    "$@" -Wall -Wextra -Werror -pedantic -o "$scratch/user"
    [[ $(LD_LIBRARY_PATH=$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$scratch/user") == hello ]]
}

a_c_program_builds_by_pkg_config_and_starts_the_daemon() {
    read -ra flags <<<"$(package --cflags --libs)"
    build_and_run cc -std=c99 "$scratch/user.c" "${flags[@]}"
}

a_cxx_program_links_the_static_library() {
    read -ra flags <<<"$(package --static --cflags --libs)"
    build_and_run c++ -std=c++11 -x c++ "$scratch/user.c" "${flags[@]/#-lkcache/-l:libkcache.a}"
    [[ $(readelf -d "$scratch/user") != *libkcache* ]]
}

# The prefix is a root in which lib is a link to usr/lib, as on Debian. It has been moved to a path
# with a space, and has only the library's file that a wheel has.
a_cmake_project_builds_against_a_moved_install_through_a_link() {
    needs cmake
    local prefix=${kcache%/bin/kcache} moved="$scratch/a b" release
    release=$("$kcache" --version)
    mkdir "$moved"
    cp -rlL "$prefix" "$moved/usr"
    find "$moved" \( -name libkcache.so -o -name 'libkcache.so.0.*' \) -delete
    ln -s usr/lib usr/lib64 "$moved"
    stop_daemon "$kcache"
    same "$(check_cmake_project "$source" "$moved")" "$release
$release
C has the kernel hello
C++ has the kernel hello"
    stop_daemon "$kcache"
}

# find_kcache FOLDER ARGUMENTS: prints the program's path, or why the package in FOLDER is refused.
find_kcache() {
    local project
    project=$(mktemp -d -p "$scratch")
    cat >"$project/CMakeLists.txt" <<PROJECT
cmake_minimum_required(VERSION 3.16)
project(user NONE)
find_package(kcache $2 REQUIRED NO_DEFAULT_PATH PATHS "$1")
find_package(kcache REQUIRED)
message("\${kcache_EXECUTABLE}")
PROJECT
    cmake -G Ninja -S "$project" -B "$project/build" 2>&1 >/dev/null | xargs -d '\n' | tr -s ' '
}

cmake_takes_this_release_for_any_earlier_one() {
    needs cmake
    local wanted version folder=$libdir/cmake/kcache
    version=$("$kcache" --version | cut -d ' ' -f 2)
    for wanted in "" 0.1 "${version%.*}" "$version EXACT" "0.1...$version"; do
        same "$wanted: $(find_kcache "$folder" "$wanted")" "$wanted: $kcache"
    done
    for wanted in "$version.1" 99 "0.1 EXACT" 0.1...0.5 "0.1...<$version"; do
        [[ $(find_kcache "$folder" "$wanted" || true) == *"not accepted"*"version: $version"* ]]
    done
    [[ $(find_kcache "$folder" "COMPONENTS static" || true) == *"no components; remove static"* ]]
}

cmake_finds_a_prefix_whose_library_folder_lies_elsewhere_and_names_a_missing_file() {
    needs cmake
    local prefix=${kcache%/bin/kcache} copy=$scratch/copy
    local own_libdir=$copy${libdir#"$prefix"}
    cp -rl "$prefix" "$copy"
    mkdir -p "$scratch/other/disk"
    mv "$own_libdir" "$scratch/other/disk/libraries"
    ln -s "$scratch/other/disk/libraries" "$own_libdir"
    same "$(find_kcache "$own_libdir/cmake/kcache" "")" "$copy/bin/kcache"
    rm "$copy/bin/kcache"
    [[ $(find_kcache "$own_libdir/cmake/kcache" "" || true) == *"$copy/bin/kcache is missing"* ]]
}

the_installed_cli_compiles() {
    stop_daemon "$kcache"
    [[ $("$kcache" compile "$source/tests/cases/saxpy.cu" --arch sm_90) == *"kernel  saxpy"* ]]
}

the_installed_drop_in_starts_the_daemon_and_compiles() {
    local nvrtc
    nvrtc=$("$kcache" status --json | sed -n 's/.*"library":"\([^"]*\)".*/\1/p')
    stop_daemon "$kcache"
    (
        eval "$("$kcache" env)"
        LD_LIBRARY_PATH=${nvrtc%/*} "$build/tests/nvrtc-user" "$nvrtc" "file=$source/tests/cases/saxpy.cu" compile
    ) >/dev/null
    [[ $("$kcache" status --json) == *'"compiles":1,'* ]]
}

the_libraries_export_the_header_and_need_libc_alone() {
    declared=$(grep -o 'kcache_[a-z_]*(' "$(installed kcache.h)" | tr -d '(' | sort -u)
    [[ $(nm -D --defined-only "$libdir/libkcache.so" | sed -n 's/.* T \(.*\)@@KCACHE_.*/\1/p' | sort) == "$declared" ]]
    [[ $(nm -g --defined-only "$libdir/libkcache.a" | awk 'NF == 3 {print $3}' | sort) == "$declared" ]]
    [[ $(readelf -d "$libdir/libkcache.so" | grep NEEDED | grep -cv 'libc\.so\|ld-linux') == 0 ]]
}

the_library_has_no_way_to_print_or_exit() {
    local banned=' (_?exit|abort|__assert_fail|puts|perror|(__)?v?[fd]?printf(_chk)?|stdout|stderr|signal|sigaction)@'
    [[ $(nm -D --undefined-only "$libdir/libkcache.so" | grep -cE "$banned") == 0 ]]
    [[ $(nm -D --undefined-only "$(installed libkcache-dropin.so)" | grep -cE ' (abort|__assert_fail)@') == 0 ]]
}

# They are part of each key, so any difference would keep the two daemons from sharing entries.
the_installed_stand_ins_are_those_of_the_build() {
    diff -r "$build/stand_ins" "$(dirname "$(installed __kcache_features.h)")"
}

the_installed_manager_for_triton_is_where_the_settings_say() (
    eval "$("$kcache" env)"
    [[ $KCACHE_TRITON == "$scratch"/root/* ]]
    diff -r -x meson.build -x __pycache__ "$source/kcache_triton" "$KCACHE_TRITON"
)

a_second_install_keeps_the_settings_file() {
    settings=$(find "$scratch/root" -path '*/default/kcached')
    same "$(grep -cv '^#\|^$' "$settings" || true)" 0
    echo 'KCACHED_OPTIONS="--jobs 1"' >"$settings"
    DESTDIR=$scratch/root meson install -C "$build" --no-rebuild --quiet
    same "$(<"$settings")" 'KCACHED_OPTIONS="--jobs 1"'
}

run_tests a_c_program_builds_by_pkg_config_and_starts_the_daemon a_cxx_program_links_the_static_library \
    a_cmake_project_builds_against_a_moved_install_through_a_link cmake_takes_this_release_for_any_earlier_one \
    cmake_finds_a_prefix_whose_library_folder_lies_elsewhere_and_names_a_missing_file \
    the_installed_cli_compiles the_installed_drop_in_starts_the_daemon_and_compiles \
    the_libraries_export_the_header_and_need_libc_alone the_library_has_no_way_to_print_or_exit \
    the_installed_stand_ins_are_those_of_the_build the_installed_manager_for_triton_is_where_the_settings_say \
    a_second_install_keeps_the_settings_file
