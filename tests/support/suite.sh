# What the shell tests share: a scratch folder, a daemon of their own, and a runner.
# shellcheck shell=bash
set -euo pipefail
export LC_ALL=C
scratch=$(mktemp -d /tmp/kcache-test-XXXXXX)
export XDG_RUNTIME_DIR=$scratch XDG_CACHE_HOME=$scratch KCACHE_SYSTEM_DIR=$scratch/none
unset KCACHE_SOCKET KCACHE_DAEMON

# stop_daemon KCACHE
stop_daemon() {
    local pid
    pid=$("$1" status --json 2>/dev/null | grep -o '"pid":[0-9]*' | sed -n '1s/.*://p') || return 0
    kill "$pid"
    while [[ -e /proc/$pid/exe ]]; do sleep 0.02; done
}

skip() { exit 77; }

needs() {
    local program
    for program; do command -v "$program" >/dev/null || skip; done
}

# same ACTUAL EXPECTED
same() {
    [[ $1 == "$2" ]] || { printf 'got:\n%s\nexpected:\n%s\n' "$1" "$2" && return 1; }
}

# has_line TEXT LINE
has_line() {
    grep -qxF -- "$2" <<<"$1" || { printf 'no "%s" in:\n%s\n' "$2" "$1" && return 1; }
}

# check_cmake_project SOURCE PREFIX [CMAKE-OPTION...]: builds tests/cpp/project against an
# installation, and prints what its programs print. If that fails, it shows CMake's output.
check_cmake_project() {
    local folder
    folder=$(mktemp -d -p "$scratch")
    (
        unset LD_LIBRARY_PATH # on which meson has put the build's own library
        cmake -G Ninja -S "$1/tests/cpp/project" -B "$folder" -DCMAKE_PREFIX_PATH="$2" "${@:3}" &&
            cmake --build "$folder" --target check
    ) >"$folder/log" 2>&1 || { cat "$folder/log" >&2 && return 1; }
    grep -E '^(kcache [0-9]|C.* has the kernel)' "$folder/log"
}

# Runs each named function, and reports in cmocka's words, so that one count serves all suites.
run_tests() {
    local test status failures=0
    for test; do
        echo "[ RUN      ] $test"
        set +e
        (
            set -eE
            trap - EXIT
            trap '((BASH_SUBSHELL > 1)) || echo "line $LINENO: $BASH_COMMAND" >&2' ERR
            "$test"
        )
        status=$?
        set -e
        case $status in
        0) echo "[       OK ] $test" ;;
        77) echo "[  SKIPPED ] $test" ;;
        *) echo "[  FAILED  ] $test" && failures=1 ;;
        esac
    done
    return "$failures"
}
