# Tests of the ways in which programs find libraries and symbols.
# shellcheck shell=bash disable=SC2154,SC2034

linked_callers_are_hooked_however_they_were_built() {
    cat >linked.c <<'C'
#include <dlfcn.h>
int (*in_data)(void *) = nvrtcProbe, (*const in_constants[])(void *) = {nvrtcProbe}, (*early)(void *);
__attribute__((constructor)) static void copy(void) { early = nvrtcProbe; }
int run(void *none) {
    int (*const *volatile table)(void *) = in_constants;
    show(nvrtcProbe(none));
    show(in_data(none));
    show(table[0](none));
    printf("%d %d\n", in_data == early, dlsym(RTLD_DEFAULT, "nvrtcProbe") == (void *)early);
    return early(none);
}
int main(void) { show(run(NULL)); }
C
    local flags four='hooked hooked hooked hooked'
    for flags in '-fPIE -pie -Wl,-z,lazy' '-fPIE -pie -Wl,-z,now,-z,relro' '-fno-pie -no-pie' \
        '-fno-pie -no-pie -Wl,-z,now,-z,norelro' '-fPIE -pie -fno-plt'; do
        # shellcheck disable=SC2086
        compile linked.c -o linked $flags -lnvrtc -ldl
        check "$four" ./linked
    done
    for flags in -Wl,-z,lazy '-fno-plt -Wl,-z,now,-Bsymbolic'; do
        # shellcheck disable=SC2086
        compile linked.c -o liblinked.so -shared -fPIC $flags -lnvrtc -ldl
        check "$four" ./opener local=./liblinked.so handle=run
        check "$four" ./opener deep=./liblinked.so handle=run
    done
}

an_address_that_the_loader_copied_or_computed_is_hooked() {
    library libtable.so -lnvrtc <<'C'
struct { long first; int (*function)(void *); } table = {1, nvrtcProbe};
static void *choose(void) { return nvrtcProbe; }
static int chosen(void *) __attribute__((ifunc("choose")));
int call_chosen(void) { return chosen(NULL); }
C
    program copier -fno-pie -no-pie -ltable <<'C'
extern struct { long first; int (*function)(void *); } table;
int call_chosen(void);
int main(void) { show(table.function(NULL)); show(call_chosen()); }
C
    [[ $(readelf -rW copier) == *_COPY*table* ]]
    check 'hooked hooked' ./copier
}

a_constructor_that_runs_before_nvrtcs_is_hooked() {
    library libearly.so <<'C'
static int (*copied)(void *);
__attribute__((constructor)) static void copy(void) { copied = nvrtcProbe; }
int call(void *program) { return copied(program); }
C
    library libboth.so -Wl,--no-as-needed -lnvrtc -learly <<<'int both;'
    check hooked ./opener local=./libboth.so handle=call
}

dlsym_finds_what_it_finds_alone() {
    local asks=(handle=nvrtcProbe default=nvrtcProbe next=nvrtcProbe handle=nvrtcAbsent)
    check '' ./opener default=nvrtcProbe next=nvrtcProbe local=./libnvrtc.so.99
    check hooked ./opener local=libnvrtc.so.13 "${asks[@]}"
    check 'hooked hooked hooked' ./opener global=libnvrtc.so.13 "${asks[@]}"
    check 'hooked hooked' ./opener local=libcaller.so handle=call "${asks[@]}"
}

two_releases_keep_their_own_callers() {
    local release
    for release in 11 12; do
        echo "NVRTC_$release { *; };" >versions
        fake_nvrtc "libnvrtc.so.$release" "libnvrtc.so.$release" -DRELEASE=$release -Wl,--version-script=versions
        library "libfor$release.so" "-l:libnvrtc.so.$release" <<<'int call(void *p) { return nvrtcProbe(p); }'
    done
    check "$(repeated 5 hooked)" ./opener global=libfor11.so handle=call global=libfor12.so handle=call \
        version=NVRTC_12 version=NVRTC_11 version=NVRTC_10 default=nvrtcProbe
    same "$(xargs <output)" '11 12 12 11 absent 11'
}

a_program_made_in_one_library_is_seen_in_another() {
    library libmaker.so -lnvrtc <<'C'
int make(void **program) { return nvrtcCreateProgram(program, "", "k.cu", 0, NULL, NULL); }
C
    library libreader.so -lnvrtc -Wl,-z,now <<'C'
int finish(void *program) { return nvrtcCompileProgram(program, 1, (const char *[]){"-G"}); }
C
    program joiner -ldl <<'C'
#include <dlfcn.h>
int main(void) {
    void *program;
    int (*make)(void **) = dlsym(dlopen("libmaker.so", RTLD_LAZY), "make");
    int made = make(&program);
    int (*finish)(void *) = dlsym(dlopen("libreader.so", RTLD_NOW | RTLD_DEEPBIND), "finish");
    printf("%d %d\n", made, finish(program));
}
C
    check .. ./joiner
    : >tally
    variables=(KCACHE_TALLY="$scratch/tally")
    launch "$dropin" ./joiner >output
    [[ -s tally ]]
}

a_weak_reference_is_null_exactly_when_it_is_alone() {
    library libweak.so <<'C'
#pragma weak nvrtcProbe
int call(void *program) { return nvrtcProbe ? nvrtcProbe(program) : 1; }
C
    check direct ./opener local=libweak.so handle=call
    check direct ./opener local=libnvrtc.so.13 local=libweak.so handle=call
    check hooked ./opener global=libnvrtc.so.13 local=libweak.so handle=call
}

other_preloaded_wrappers_work_on_either_side() {
    library libwrapper.so -ldl <<'C'
#include <dlfcn.h>
static void *find(void *scope, const char *name) {
    void *(*real)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5")
                                              ?: dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.17");
    return real(scope, name);
}
void *dlsym(void *scope, const char *name) { printf("dlsym %s\n", name); return find(scope, name); }
void *dlopen(const char *path, int flags) {
    printf("dlopen %s\n", path);
    return ((void *(*)(const char *, int))find(RTLD_NEXT, "dlopen"))(path, flags);
}
int dladdr(const void *address, Dl_info *info) {
    puts("dladdr");
    return ((int (*)(const void *, Dl_info *))find(RTLD_NEXT, "dladdr"))(address, info);
}
int nvrtcProbe(void *program) { return ((int (*)(void *))find(RTLD_NEXT, "nvrtcProbe"))(program) + 100; }
int ask(void) { Dl_info info; return dladdr(ask, &info); }
C
    local steps=(global=./libcaller.so handle=call handle=nvrtcProbe default=ask)
    before=$scratch/libwrapper.so check 'hooked hooked direct' ./opener "${steps[@]}"
    after=$scratch/libwrapper.so check 'hooked hooked direct' ./opener "${steps[@]}"
    has_line "$(<output)" 113
}

another_audit_library_still_sees_the_bindings() {
    library libauditor.so <<'C'
#include <link.h>
#include <string.h>
#include <unistd.h>
unsigned la_version(unsigned version) { return version; }
unsigned la_objopen(struct link_map *map, Lmid_t space, uintptr_t *cookie) { return LA_FLG_BINDTO | LA_FLG_BINDFROM; }
uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index, uintptr_t *from, uintptr_t *to, unsigned *flags,
                       const char *name) {
    if (strcmp(name, "nvrtcProbe") == 0)
        dprintf(STDOUT_FILENO, "bound %u\n", index);
    return symbol->st_value;
}
C
    variables=(LD_AUDIT="$scratch/libauditor.so")
    check 'hooked hooked' ./opener local=libcaller.so handle=call handle=nvrtcProbe
    same "$(grep -c bound output)" 2
}

a_namespace_of_its_own_is_left_alone() {
    check 'direct hooked direct' ./opener apart=libcaller.so handle=call keep=call local=libcaller.so handle=call kept
}

a_reloaded_library_is_hooked_until_the_hooks_run_out() {
    local hooks loads
    hooks=$(readelf --dyn-syms -W libnvrtc.so.13 | grep -v nvrtcVersion | grep -c 'FUNC.*nvrtc')
    loads=$((4096 / hooks < 256 ? 4096 / hooks : 256))
    # shellcheck disable=SC2046
    check "$(repeated "$loads" hooked) direct direct" \
        ./opener $(repeated $((loads + 2)) 'local=libcaller.so handle=call close')
}

many_functions_use_up_the_hooks_sooner() {
    local i
    for ((i = 0; i < 1500; i++)); do echo "int nvrtcProbe$i(void *) __attribute__((alias(\"nvrtcProbe\")));"; done |
        library libnvrtc-many.so -include "$here/fake_nvrtc.c"
    # shellcheck disable=SC2046
    check 'hooked hooked direct hooked' ./opener $(repeated 3 'local=libnvrtc-many.so handle=nvrtcProbe1499 close') \
        local=libcaller.so handle=call
}

origin_and_runpath_are_the_callers_own() {
    mkdir -p package/lib
    fake_nvrtc package/lib/libnvrtc.so.14 libnvrtc.so.14 -DRELEASE=14
    # shellcheck disable=SC2016
    library package/libfinder.so -ldl -Wl,--enable-new-dtags,-rpath,'$ORIGIN/lib' <<'C'
#include <dlfcn.h>
static int call(const char *path) { return ((int (*)(void *))dlsym(dlopen(path, RTLD_NOW), "nvrtcProbe"))(NULL); }
int by_name(void) { return call("libnvrtc.so.14"); }
int by_origin(void) { return call("$ORIGIN/lib/libnvrtc.so.14"); }
C
    check 'hooked hooked' ./opener local=libnvrtc.so.14 local=package/libfinder.so handle=by_name handle=by_origin
}

a_renamed_library_is_known_by_its_soname() {
    cp libnvrtc.so.13 compiler.bin
    fake_nvrtc libnvrtc-1a2b3c4d.so.13 libnvrtc-1a2b3c4d.so.13 -Wl,--hash-style=sysv
    fake_nvrtc libother.so libother.so
    check 'hooked hooked direct' ./opener local=./compiler.bin handle=nvrtcProbe \
        local=libnvrtc-1a2b3c4d.so.13 handle=nvrtcProbe local=libother.so handle=nvrtcProbe
}

a_second_drop_in_hooks_nothing_twice() {
    cp "$probe" libsecond.so
    launch "$probe:$scratch/libsecond.so" ./opener local=libcaller.so handle=call >output 2>marks
    same "$(xargs <output) $(<marks)" '13 hooked '
    compile "$here/signatures_user.c" -o signatures -lnvrtc
    launch "$probe:$scratch/libsecond.so:$dropin" ./signatures >output 2>marks
    same "$(<marks)" ..........
}

dladdr_names_the_real_library_and_function() {
    program asker -ldl <<'C'
#include <dlfcn.h>
#include <link.h>
static char *function;
static void describe(char *address) {
    Dl_info info, again;
    struct link_map *map;
    const ElfW(Sym) *symbol;
    if (!dladdr(address, &info) || !dladdr1(address, &again, (void **)&map, RTLD_DL_LINKMAP) ||
        !dladdr1(address, &again, (void **)&symbol, RTLD_DL_SYMENT))
        __builtin_trap();
    printf("%s %s %s %td %.3s %d %lu\n", info.dli_fname, map->l_name, info.dli_sname,
           address - (char *)info.dli_saddr, (char *)info.dli_fbase + 1,
           map->l_addr + symbol->st_value == (ElfW(Addr))again.dli_saddr, symbol->st_size);
}
static void describe_caller(void) { describe(__builtin_return_address(0)); }
int main(void) {
    Dl_info info;
    dlopen("libabsent.so", RTLD_NOW);
    printf("%d ", dladdr(&info, &info));
    puts(dlerror());
    for (int round = 0; round < 2; round++) {
        void *library = dlopen("libnvrtc.so.13", RTLD_NOW);
        describe(function = dlsym(library, "nvrtcCallBack"));
        describe(dlsym(library, "nvrtcVersion"));
        ((void (*)(void (*)(void)))function)(describe_caller);
        dlclose(library);
    }
    /* The name of an unloaded library's function must not be read. */
    printf("%d\n", dladdr(function, &info) && info.dli_sname && *info.dli_sname);
}
C
    check .. ./asker
    same "$(grep -c "^$scratch/libnvrtc.so.13 .* nvrtcCallBack " output)" 4
}

a_profiled_program_is_at_worst_not_hooked() {
    compile "$here/opener.c" -o profiled -pg -rdynamic -ldl
    check direct ./profiled local=libcaller.so handle=call
    [[ -s gmon.out ]]
}

another_gmon_start_is_still_called() {
    library libprofiler.so <<'C'
static int calls;
void __gmon_start__(void) { calls++; }
int new_calls(void) { static int seen = -1; int count = seen < 0 ? 0 : calls - seen; seen = calls; return count; }
C
    local steps=(default=new_calls local=libcaller.so default=new_calls handle=call)
    after=$scratch/libprofiler.so check 'direct direct hooked' ./opener "${steps[@]}"
    same "$(xargs <output)" '0 2 13'
    before=$scratch/libprofiler.so check 'direct direct direct' ./opener "${steps[@]}"
}

# The program holds an address that cannot be found, so no other caller may be answered either.
a_library_that_is_noticed_late_is_never_answered() {
    fake_nvrtc libnvrtc-bare.so libnvrtc-bare.so -nostartfiles
    check 'direct direct' ./opener local=libnvrtc-bare.so keep=nvrtcProbe local=libplain.so \
        local=libnvrtc-bare.so handle=nvrtcProbe kept
    library libown.so -Wl,--no-as-needed -lnvrtc <<<'void __gmon_start__(void) {}'
    check 'direct direct' ./opener deep=libown.so keep=nvrtcProbe local=libcaller.so handle=call kept
}

one_caller_that_cannot_be_changed_leaves_all_alone() {
    library libtext.so -lnvrtc -Wl,-z,notext 2>warnings <<'C'
__asm__(".text\n .balign 8\n in_code: .quad nvrtcProbe");
extern int (*const in_code)(void *) __attribute__((visibility("hidden")));
int call(void *program) { printf("%d\n", in_code == nvrtcProbe); return in_code(program); }
C
    [[ $(readelf -d libtext.so) == *TEXTREL* ]]
    check 'direct direct direct' ./opener local=libtext.so handle=call handle=nvrtcProbe local=libcaller.so handle=call
    check 'hooked hooked' ./opener local=libcaller.so handle=call local=libtext.so handle=call
    program local -lnvrtc <<'C'
__thread int (*volatile local)(void *) = nvrtcProbe;
int main(void) { show(local(NULL)); show(nvrtcProbe(NULL)); }
C
    check 'direct direct' ./local
}

an_indirect_function_leaves_its_library_alone() {
    library libnvrtc-indirect.so <<'C'
int nvrtcProbe(void *program) { return 1; }
static int second(void) { return 2; }
static void *choose(void) { return second; }
int nvrtcProbeSecond(void) __attribute__((ifunc("choose")));
C
    check 'direct direct' ./opener local=libnvrtc-indirect.so handle=nvrtcProbe handle=nvrtcProbeSecond
}

# The wrapper lets through only as many requests for write access as ALLOWED says.
a_table_that_cannot_be_written_leaves_all_alone() {
    library libstrict.so <<'C'
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
int mprotect(void *start, size_t size, int access) {
    static int asked;
    return access & PROT_WRITE && asked++ >= atoi(getenv("ALLOWED")) ? -1 : syscall(SYS_mprotect, start, size, access);
}
C
    library libnow.so -lnvrtc -Wl,-z,now,-z,relro <<<'int call(void *program) { return nvrtcProbe(program); }'
    local allowed expected=('direct direct' 'direct direct' 'hooked hooked')
    for allowed in 0 1 2; do
        variables=(ALLOWED="$allowed")
        after=$scratch/libstrict.so check "${expected[allowed]}" ./opener local=libnow.so handle=call handle=nvrtcProbe
    done
}

what_was_read_only_stays_read_only() {
    program mapper -lnvrtc -Wl,-z,now,-z,relro <<'C'
#include <fcntl.h>
#include <unistd.h>
int (*const constant)(void *) = nvrtcProbe;
int main(void) {
    void *volatile address = (void *)&constant;
    show((*(int (**)(void *))address)(NULL));
    printf("%zd\n", read(open("/dev/zero", O_RDONLY), address, 1));
}
C
    check hooked ./mapper
    has_line "$(<output)" -1
}

a_process_that_may_not_make_code_is_hooked() {
    ((${#emulator[@]} == 0)) || skip
    check hooked ./opener forbid-code deep=libcaller.so handle=call
}

a_child_keeps_the_hooks_and_makes_its_own() {
    check "$(repeated 4 hooked)" ./opener local=libcaller.so fork handle=call close local=libcaller.so handle=call
}

# The threads start in a constructor, so they also race with the rest of the program's start.
threads_that_load_at_once_are_all_hooked() {
    local i others=()
    for i in 0 1 2 3; do
        fake_nvrtc "libnvrtc-$i.so" "libnvrtc-$i.so" -DRELEASE=$i
        library "libuser$i.so" "-lnvrtc-$i" -Wl,-z,now <<<'int call(void *p) { return nvrtcProbe(p); }'
    done
    for i in {1..30}; do cp libplain.so "libplain$i.so" && others+=("-lplain$i"); done
    library libthreads.so -pthread -ldl <<'C'
#include <dlfcn.h>
#include <pthread.h>
static pthread_t threads[8];
static void *load(void *which) {
    long marks = 0, release = (long)which % 4;
    char name[32];
    sprintf(name, "libuser%ld.so", release);
    for (int round = 0; round < 20; round++) {
        void *library = dlopen(name, RTLD_NOW);
        marks += ((int (*)(void *))dlsym(library, "call"))(NULL) - release;
        dlclose(library);
    }
    return (void *)(marks == 20 * HOOK_MARK ? HOOK_MARK : marks == 0 ? 0L : 1L);
}
__attribute__((constructor)) static void start(void) {
    for (long i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, load, (void *)i);
}
void finish(void) {
    void *result;
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], &result), show((long)result);
}
C
    program racer -Wl,--no-as-needed "${others[@]}" -lthreads <<<'void finish(void); int main(void) { finish(); }'
    check "$(repeated 8 hooked)" ./racer
}

a_static_program_is_left_alone() {
    program static -static "$here/fake_nvrtc.c" <<<'int main(void) { show(nvrtcProbe(NULL)); }'
    check direct ./static
}

large_thread_locals_are_no_obstacle() {
    local size
    for size in 4096 300000; do
        library liblocals.so <<<"__thread char locals[$size] = {7};"
        program reader -llocals -lnvrtc <<'C'
extern __thread char locals[];
int main(void) { show(nvrtcProbe(NULL) + locals[0]); }
C
        check hooked ./reader
    done
}

tests+=(linked_callers_are_hooked_however_they_were_built an_address_that_the_loader_copied_or_computed_is_hooked
    a_constructor_that_runs_before_nvrtcs_is_hooked dlsym_finds_what_it_finds_alone
    two_releases_keep_their_own_callers a_program_made_in_one_library_is_seen_in_another
    a_weak_reference_is_null_exactly_when_it_is_alone other_preloaded_wrappers_work_on_either_side
    another_audit_library_still_sees_the_bindings a_namespace_of_its_own_is_left_alone
    a_reloaded_library_is_hooked_until_the_hooks_run_out many_functions_use_up_the_hooks_sooner
    origin_and_runpath_are_the_callers_own a_renamed_library_is_known_by_its_soname
    a_second_drop_in_hooks_nothing_twice dladdr_names_the_real_library_and_function
    a_profiled_program_is_at_worst_not_hooked another_gmon_start_is_still_called
    a_library_that_is_noticed_late_is_never_answered one_caller_that_cannot_be_changed_leaves_all_alone
    an_indirect_function_leaves_its_library_alone a_table_that_cannot_be_written_leaves_all_alone
    what_was_read_only_stays_read_only a_process_that_may_not_make_code_is_hooked
    a_child_keeps_the_hooks_and_makes_its_own threads_that_load_at_once_are_all_hooked
    a_static_program_is_left_alone large_thread_locals_are_no_obstacle)
