/* Records how a process starts, and wraps what it can learn or do apart from files: start other
 * programs, read variables, load libraries, and look at the clock. */
#include <errno.h>
#include <fcntl.h>
#include <libintl.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "client/runs/watcher/record.h"

static void record_library_folders(struct link_map *object) {
    union {
        Dl_serinfo list;
        char bytes[32 << 10];
    } folders;
    if (dlinfo(object, RTLD_DI_SERINFOSIZE, &folders) != 0 ||
        folders.list.dls_size > sizeof folders || dlinfo(object, RTLD_DI_SERINFO, &folders) != 0) {
        record_text(WATCH_UNREPEATABLE, "it seeks its libraries in too many folders");
        return;
    }
    const Dl_serpath *paths = folders.list.dls_serpath;
    for (unsigned i = 0; i < folders.list.dls_cnt; i++)
        record_path(WATCH_LIBRARY_FOLDER, AT_FDCWD, paths[i].dls_name);
}

static bool has_own_folders(const struct link_map *object) {
    for (const ElfW(Dyn) *item = object->l_ld; item && item->d_tag != DT_NULL; item++) {
        if (item->d_tag == DT_RUNPATH || item->d_tag == DT_RPATH)
            return true;
    }
    return false;
}

/* The loader's own calls pass no wrapper, so this asks it afterwards what it has loaded. */
static void record_libraries(void) {
    static size_t recorded_count;
    struct link_map *first = _r_debug.r_map;
    size_t count = 0;
    for (struct link_map *object = first; watch_log() && object; object = object->l_next) {
        bool is_file = strchr(object->l_name, '/') != NULL;
        if (count++ < recorded_count || strstr(object->l_name, WATCHER_LIBRARY))
            continue;
        /* A library that was found in the working directory has no slash. Nor has the kernel's. */
        if (is_file ||
            (object != first && !span_starts_with(span_text(object->l_name), span_text("linux-"))))
            record_path(WATCH_LOAD, AT_FDCWD, object->l_name);
        if (object == first || (is_file && has_own_folders(object)))
            record_library_folders(object);
    }
    recorded_count = count;
}

__attribute__((constructor)) static void record_start(int argc, char **argv) {
    int error = errno;
    struct watch_log *log = watch_log();
    if (!log)
        return;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the kernel passes the path
    record_path(WATCH_EXECUTE, AT_FDCWD, (const char *)getauxval(AT_EXECFN));
    record_path(WATCH_EXECUTE, AT_FDCWD, watched_executable());
    for (int i = 1; i < argc; i++)
        record_text(WATCH_ARGUMENT, argv[i]);
    record_libraries();
    log->pids[atomic_fetch_add(&log->pid_count, 1) % WATCHED_PIDS] = getpid();
    log->unwatched--;
    errno = error;
}

__attribute__((destructor)) static void record_end(void) {
    if (watched_program() == PROGRAM_ENV) /* it has not become another program */
        record_text(WATCH_UNREPEATABLE, "a script lists all variables");
    record_libraries();
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved

EXPORTED int dlclose(void *handle) {
    record_libraries();
    int result = REAL(dlclose)(handle);
    record_libraries(); /* so that the count drops, and the next library is seen as new */
    return result;
}

static void count_programs(int change) {
    if (watch_log())
        watch_log()->unwatched += change;
}

/* Records the paths that libc is about to try for a program. */
static void record_search(const char *name) {
    const char *folders = find_variable("PATH");
    if (strchr(name, '/')) {
        record_path(WATCH_STAT, AT_FDCWD, name);
        return;
    }
    record_text(WATCH_VARIABLE, "PATH");
    for (struct span rest = span_text(folders ? folders : "/bin:/usr/bin"); rest.size > 0;) {
        char path[PATH_MAX];
        struct span folder = span_cut(&rest, ':');
        snprintf(path, sizeof path, "%.*s%s%s", SPAN_FORMAT(folder), folder.size ? "/" : "", name);
        record_path(WATCH_STAT, AT_FDCWD, path);
        struct stat status;
        if (syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0 &&
            syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISREG(status.st_mode))
            return;
    }
}

/* The body of a wrapper that starts a program. An exec returns only if it has failed. */
#define START(look, call)                                                                          \
    look;                                                                                          \
    count_programs(1);                                                                             \
    int result = call;                                                                             \
    count_programs(result == 0 ? 0 : -1);                                                          \
    return result

EXPORTED int execve(const char *path, char *const argv[], char *const envp[]) {
    START(record_path(WATCH_STAT, AT_FDCWD, path), REAL(execve)(path, argv, envp));
}

EXPORTED int execv(const char *path, char *const argv[]) {
    return execve(path, argv, environ);
}

EXPORTED int execvpe(const char *name, char *const argv[], char *const envp[]) {
    START(record_search(name), REAL(execvpe)(name, argv, envp));
}

EXPORTED int execvp(const char *name, char *const argv[]) {
    return execvpe(name, argv, environ);
}

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[],
                         char *const envp[]) {
    START(record_path(WATCH_STAT, AT_FDCWD, path),
          REAL(posix_spawn)(pid, path, actions, attributes, argv, envp));
}

EXPORTED int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[],
                          char *const envp[]) {
    START(record_search(name), REAL(posix_spawnp)(pid, name, actions, attributes, argv, envp));
}

EXPORTED int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd,
                                              const char *path, int flags, mode_t mode) {
    record_path((flags & O_ACCMODE) == O_RDONLY ? WATCH_READ : WATCH_WRITE, AT_FDCWD, path);
    return REAL(posix_spawn_file_actions_addopen)(actions, fd, path, flags, mode);
}

EXPORTED int system(const char *command) {
    count_programs(1);
    return REAL(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode) {
    count_programs(1);
    return REAL(popen)(command, mode);
}

EXPORTED char *getenv(const char *name) {
    record_text(WATCH_VARIABLE, name);
    return find_variable(name);
}

/* The loader does not preload the watcher into a program for which this would give NULL. */
EXPORTED char *secure_getenv(const char *name) {
    record_text(WATCH_VARIABLE, name);
    return find_variable(name);
}

EXPORTED char *bindtextdomain(const char *domain, const char *folder) {
    char text[PATH_MAX];
    if (domain && folder && snprintf(text, sizeof text, "%s/%s", folder, domain) > 0)
        record_text(WATCH_TRANSLATIONS, text);
    return REAL(bindtextdomain)(domain, folder);
}

/* A preprocessor asks for the local time only to expand a macro. With SOURCE_DATE_EPOCH it calls
 * gmtime instead. NVIDIA's front end always asks, but gets its source with all macros expanded. */
static void record_clock(void) {
    enum program program = watched_program();
    if (program == PROGRAM_PREPROCESSOR || program == PROGRAM_CLANG)
        record_text(WATCH_UNREPEATABLE,
                    "the code uses __DATE__, __TIME__ or __TIMESTAMP__; for the "
                    "first two, set SOURCE_DATE_EPOCH");
}

EXPORTED struct tm *localtime(const time_t *time) {
    record_clock();
    return REAL(localtime)(time);
}

EXPORTED struct tm *localtime_r(const time_t *time, struct tm *out) {
    record_clock();
    return REAL(localtime_r)(time, out);
}

EXPORTED int socket(int domain, int type, int protocol) {
    record_text(WATCH_UNREPEATABLE, "it opens a socket");
    return REAL(socket)(domain, type, protocol);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
