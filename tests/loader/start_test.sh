#!/bin/bash
# start_test.sh BUILD_DIR SOURCE_DIR
# Checks how programs start: under tools that watch them, and with the settings of release 0.3.
build=$1 source=$2 processor=native
# shellcheck source=tests/loader/common.sh
. "$source/tests/loader/common.sh"
prepare

audit=$build/libkcache-audit.so
loader=$(readelf -l opener | sed -n 's/.*interpreter: \(.*\)]/\1/p')

# with_locals NAME BYTES: a program that tells how it was started, and links a library which, like
# jemalloc, needs that much static thread-local storage.
with_locals() {
    library "lib$1.so" -ftls-model=initial-exec <<<"__thread char locals[$2]; int use(void) { return locals[0]; }"
    program "$1" "-l$1" -lnvrtc <<'C'
#include <sys/prctl.h>
int use(void);
int main(int argc, char **argv) {
    char name[17] = "";
    prctl(PR_GET_NAME, name);
    printf("%s:", name);
    for (int i = 0; i < argc; i++)
        printf(" [%s]", argv[i]);
    show(nvrtcProbe(NULL) + use());
}
C
}
with_locals large 4096
printf '#!%s an option\n' "$scratch/large" >script
printf '#!%s\n' "$scratch/script" >nested-script
chmod +x script nested-script
ln -s large nickname
ln -s "$loader" ld.so

# as_alone SETTING... -- COMMAND...
as_alone() {
    local settings=()
    while [[ $1 != -- ]]; do settings+=("$1") && shift; done
    env "${settings[@]}" "${@:2}" >output 2>marks || { cat marks && false; }
    same "$(<output) $(<marks)" "$("${@:2}" 2>marks) hooked "
}

# start_in_every_way SETTING...
start_in_every_way() {
    as_alone "$@" -- ./large '' 'a b' "$(repeated 20000 long)"
    as_alone "$@" -- ./nickname
    as_alone "$@" -- ./script x ./script
    as_alone "$@" -- ./nested-script x
    as_alone "$@" -- "$loader" ./large /bin/echo x
    as_alone "$@" -- ./ld.so --library-path /none ./large /bin/echo x
    has_line "$(env "$@" ldd ./large | awk '{ print $1 }')" liblarge.so
    has_line "$(env "$@" LD_TRACE_LOADED_OBJECTS=1 ./large | awk '{ print $1 }')" liblarge.so
}

# executions SETTING... COMMAND...: how often the command was executed.
executions() {
    strace -f -e trace=execve,execveat -o trace env "$@" >output 2>marks
    echo $(($(grep -c 'execve.*= 0$' trace) - 1))
}

can_trace() {
    needs strace
    strace -o trace true 2>marks || skip
}

a_program_starts_as_it_does_alone() { start_in_every_way LD_PRELOAD="$probe"; }

a_program_starts_as_it_does_alone_with_the_old_settings() {
    start_in_every_way LD_PRELOAD="$probe" LD_AUDIT="$audit"
    same "$(export LD_AUDIT=$audit && exec -a other ./large 2>marks)" 'large: [other]13'
}

a_program_executed_from_a_descriptor_starts_with_the_old_settings() {
    program by-descriptor <<'C'
#include <fcntl.h>
#include <unistd.h>
int main(int argc, char **argv) { return fexecve(open("large", O_CLOEXEC), (char *[]){"x", "y", NULL}, argv + 1); }
C
    [[ $(./by-descriptor LD_AUDIT="$audit" 2>marks) == *': [x] [y]13' ]]
}

a_program_with_jemalloc_starts() {
    [[ $("$cc" -print-file-name=libjemalloc.so.2) == /* ]] || skip
    program allocator -Wl,--no-as-needed -l:libjemalloc.so.2 -lnvrtc <<'C'
int main(int argc, char **argv) { printf("%d %s ", argc, argv[0]); show(nvrtcProbe(NULL)); }
C
    check hooked "$loader" ./allocator /bin/echo x
    as_alone LD_PRELOAD="$probe" LD_AUDIT="$audit" -- "$loader" ./allocator /bin/echo x
    has_line "$(LD_PRELOAD=$dropin ldd ./allocator | awk '{ print $1 }')" libjemalloc.so.2
    has_line "$(LD_PRELOAD=$dropin LD_AUDIT=$audit ldd ./allocator | awk '{ print $1 }')" libjemalloc.so.2
}

nothing_is_executed_twice() {
    can_trace
    same "$(executions LD_PRELOAD="$dropin" ./large)" 1
    same "$(executions LD_PRELOAD="$dropin" ./script)" 1
}

the_old_settings_restart_only_what_does_not_fit() {
    can_trace
    local old=(LD_PRELOAD="$dropin" LD_AUDIT="$audit")
    with_locals small 1400
    same "$(executions "${old[@]}" ./small)" 1
    same "$(executions "${old[@]}" ./large)" 2
    same "$(executions "${old[@]}" GLIBC_TUNABLES=glibc.rtld.optional_static_tls=8000 ./large)" 1
    same "$(executions "${old[@]}" ./opener local=liblarge.so)" 1
    same "$(executions "${old[@]}" sh -c 'exec ./large')" 2
}

an_auditor() {
    library 'an auditor.so' <<<'unsigned la_version(unsigned version) { return version; }'
    other="$scratch/an auditor.so"
}

children_do_not_inherit_the_audit_library() {
    an_auditor
    cp "$audit" .
    same "$(LD_AUDIT=$audit bash -c 'cat /proc/self/environ' | grep -z ^LD_AUDIT | tr -d '\0')" LD_AUDIT=
    same "$(LD_AUDIT=$audit:$other::$scratch/libkcache-audit.so:$other: printenv LD_AUDIT)" "$other:$other"
}

the_commands_drop_the_audit_library_and_keep_others() {
    an_auditor
    local old
    # Nothing listens at this socket, so that no daemon is started.
    export KCACHE_SOCKET=$scratch/no-socket
    for old in "$audit" "$scratch/gone/libkcache-audit.so"; do
        has_line "$(LD_AUDIT=$old "$build/kcache" env 2>marks)" "export LD_AUDIT=''"
        has_line "$(LD_AUDIT=$old:$other "$build/kcache" env 2>marks)" "export LD_AUDIT='$other'"
        LD_AUDIT=$other:$old "$build/kcache" run -- cat /proc/self/environ >output 2>marks
        has_line "$(tr '\0' '\n' <output)" "LD_AUDIT=$other"
        [[ $(LD_AUDIT=$old "$build/kcache" doctor 2>marks) == *'warning  settings'*'remove it from LD_AUDIT'* ]]
    done
    [[ $(LD_AUDIT=$other "$build/kcache" env) != *LD_AUDIT* ]]
    [[ $(LD_AUDIT=$other "$build/kcache" doctor) != *LD_AUDIT* ]]
}

valgrind_finds_no_error() {
    needs valgrind
    local valgrind=(valgrind --quiet --error-exitcode=1)
    LD_PRELOAD=$dropin LD_AUDIT=$audit "${valgrind[@]}" /bin/true
    check 'hooked hooked' "${valgrind[@]}" ./opener local=libcaller.so handle=call local=libplain.so close \
        local=libcaller.so handle=call
}

sanitized_programs_are_hooked() {
    local sanitizer
    cat >sanitized.c <<'C'
#include <dlfcn.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    Dl_info info;
    void *program, *function = dlsym(dlopen("libcaller.so", RTLD_NOW), "nvrtcProbe");
    puts(dladdr(function, &info) ? info.dli_sname : "unknown");
    show(((int (*)(void *))function)(NULL));
    return nvrtcCreateProgram(&program, "", "k.cu", 0, NULL, NULL) || nvrtcDestroyProgram(&program);
}
C
    variables=(ASAN_OPTIONS=verify_asan_link_order=0)
    for sanitizer in address thread leak; do
        compile -fsanitize=$sanitizer sanitized.c -o sanitized -lnvrtc -ldl
        # Older sanitizers cannot cope with every layout of memory that a new kernel picks.
        setarch -R ./sanitized >output 2>marks || skip
        check 'hooked ..' setarch -R ./sanitized
    done
}

run_tests a_program_starts_as_it_does_alone a_program_starts_as_it_does_alone_with_the_old_settings \
    a_program_executed_from_a_descriptor_starts_with_the_old_settings \
    a_program_with_jemalloc_starts nothing_is_executed_twice the_old_settings_restart_only_what_does_not_fit \
    children_do_not_inherit_the_audit_library the_commands_drop_the_audit_library_and_keep_others \
    valgrind_finds_no_error sanitized_programs_are_hooked
