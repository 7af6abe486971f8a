# What the loader's tests share. The script that includes this has set $build, $source and
# $processor, which is "native" or "aarch64".
# shellcheck shell=bash disable=SC2154,SC2034
# shellcheck source=tests/support/suite.sh
. "$source/tests/support/suite.sh"
trap 'rm -rf "$scratch"' EXIT
unset LD_AUDIT LD_PRELOAD GLIBC_TUNABLES
export KCACHE_QUIET=1
cd "$scratch" || exit

here=$source/tests/loader
dropin=$build/libkcache-dropin.so
probe=$scratch/libprobe-dropin.so
cc=cc cxx=c++ emulator=()
# Settings, as NAME=VALUE, for every run of a test's programs.
variables=()

compile() {
    "$cc" -D_GNU_SOURCE -O1 -I"$source" -include "$here/fake_nvrtc.h" -L. -Wl,-rpath,"$scratch" "$@"
}

# program NAME [FLAG...] and library NAME [FLAG...] compile their standard input.
program() { compile -x c - -x none -o "$@"; }
library() { program "$@" -shared -fPIC; }

# fake_nvrtc FILE SONAME [FLAG...]
fake_nvrtc() {
    compile -shared -fPIC "$here/fake_nvrtc.c" -o "$1" -Wl,-soname,"$2" "${@:3}"
}

# launch PRELOADS COMMAND...
launch() {
    local variable options=()
    if ((${#emulator[@]} == 0)); then
        env "${variables[@]}" LD_PRELOAD="$1" "${@:2}"
        return
    fi
    # The settings are for the emulated program, and not for the emulator.
    for variable in "${variables[@]}" LD_PRELOAD="$1"; do options+=(-E "$variable"); done
    "${emulator[@]}" "${options[@]}" "${@:2}"
}

# check MARKS COMMAND...
# The command must succeed, and print the same alone, under the drop-in and under the probe drop-in.
# Under the probe its standard error must be MARKS. $before and $after are preloaded around a drop-in.
check() {
    local alone
    alone=$(launch "${before:-}:${after:-}" "${@:2}" 2>marks) || { (($? == 77)) && skip; cat marks && false; }
    [[ -n $alone ]]
    launch "${before:-}:$dropin:${after:-}" "${@:2}" >output 2>marks || { cat marks && false; }
    same "$(<output)" "$alone"
    launch "${before:-}:$probe:${after:-}" "${@:2}" >output 2>marks || { cat marks && false; }
    same "$(<output)" "$alone"
    same "$(sed 's/ $//' marks)" "$1"
}

# repeated COUNT WORD
repeated() {
    local i words=()
    for ((i = 0; i < $1; i++)); do words+=("$2"); done
    echo "${words[*]}"
}

use_aarch64() {
    cc=aarch64-linux-gnu-gcc cxx=aarch64-linux-gnu-g++
    dropin=$scratch/libkcache-dropin.so
    emulator=(qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu 'max,pauth-impdef=on')
    "$here/cross-build" "$build" libkcache-dropin.so "$dropin" "$cc" "${strict[@]}" \
        -Wl,--version-script="$source/client/dropin/loader/dropin.map" -Wl,-z,defs
}

# The probe drop-in is built with every protection of control flow. It is linked without start
# files, because on some systems they lack the protections, and would switch them off.
build_probe() {
    local protection=-fcf-protection=full
    [[ $("$cc" -dumpmachine) != aarch64* ]] || protection='-mbranch-protection=standard -mno-outline-atomics'
    # shellcheck disable=SC2086
    "$cc" -D_GNU_SOURCE -O2 -I"$source" "${strict[@]}" $protection -nostartfiles -shared -fPIC \
        -fvisibility=hidden "$source"/client/dropin/{loader/*.[cS],start/install.c} "$here/probe_interposer.c" -o "$probe" \
        -Wl,--version-script="$source/client/dropin/loader/dropin.map" -Wl,-z,defs
}

prepare() {
    strict=(-Wall -Wextra)
    [[ $processor == native ]] || use_aarch64
    build_probe
    fake_nvrtc libnvrtc.so.13 libnvrtc.so.13 -fexceptions
    ln -s libnvrtc.so.13 libnvrtc.so
    compile "$here/opener.c" -o opener -ldl
    library libcaller.so -lnvrtc <<<'int call(void *program) { return nvrtcProbe(program); }'
    library libplain.so <<<'int plain(void) { return 1; }'
}
