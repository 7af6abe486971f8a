/*
 * Notices that this process is a call of nvcc, ptxas or a host compiler, and replaces it with the
 * launcher before the program's own code has run. Frameworks start these by absolute path, and
 * derive PATH and CUDA_HOME from each other, so nothing else could get between them.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/dropin/triton.h"
#include "client/runs/programs.h"
#include "proto/dropin.h"
#include "proto/locations.h"
#include "util/vector.h"

static bool was_launched(void) {
    const char *pid = environment_value(LAUNCHED_VARIABLE);
    return pid && strtol(pid, NULL, 10) == getpid();
}

static bool is_wanted(enum program program, char **argv) {
    return program_run_is_wanted(program, argv) && !was_launched() &&
           !(program == PROGRAM_PTXAS && triton_parent_holds_lease());
}

/* The path that was given to exec, or NULL if that does not start this program again. */
static char *path_as_executed(const char *executable) {
    char *path = (char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    struct stat given, running;
    return path && stat(path, &given) == 0 && stat(executable, &running) == 0 &&
                   given.st_dev == running.st_dev && given.st_ino == running.st_ino
               ? path
               : NULL;
}

static void exec_launcher(const char *path, char **argv) {
    static const char anchor = 0;
    SCOPED_BUFFER(launcher);
    SCOPED_BUFFER(program);
    SCOPED_VECTOR(const char *, words);
    Dl_info dropin;
    if (!dladdr(&anchor, &dropin) || !program_beside(&launcher, dropin.dli_fname, LAUNCHER_PROGRAM))
        return;
    buffer_printf(&program, "%s%s", strchr(path, '/') ? "" : "./", path);
    vector_push(&words, buffer_text(&launcher));
    vector_push(&words, "--as");
    vector_push(&words, argv[0]);
    vector_push(&words, buffer_text(&program));
    do
        vector_push(&words, *++argv);
    while (*argv);
    if (!words.failed && !program.failed)
        execv(words.items[0], (char **)words.items);
}

/* glibc passes the arguments of main to constructors. */
__attribute__((constructor)) static void hand_over(int argc, char **argv) {
    char executable[PATH_MAX];
    int error = errno;
    ssize_t size = argc > 1 ? readlink("/proc/self/exe", executable, sizeof executable - 1) : 0;
    executable[size > 0 ? size : 0] = '\0';
    const char *path = size > 0 && is_wanted(program_named(executable), argv)
                           ? path_as_executed(executable)
                           : NULL;
    if (path)
        exec_launcher(path, argv);
    errno = error;
}
