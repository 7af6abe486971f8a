/*
 * Opens libraries and calls into them, as its arguments say, in order:
 *
 *   local=PATH, global=PATH, deep=PATH, apart=PATH   open it; the last in a namespace of its own
 *   close                                            close the latest library
 *   handle=NAME, default=NAME, next=NAME             find the function in that scope, and call it
 *   version=VERSION                                  find nvrtcProbe of that version, and call it
 *   keep=NAME, kept                                  find the function now, and call it later
 *   fork                                             do the rest in a child, and then in the parent
 *   forbid-code                                      have Linux refuse to make memory executable
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/loader/fake_nvrtc.h"

enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1, EXIT_SKIPPED = 77 };

static void *library, *kept;

static void call(void *function) {
    if (function)
        show(((int (*)(void *))function)(NULL));
    else
        puts("absent");
}

static void opened(void *handle) {
    library = handle;
    if (!handle)
        puts("not opened");
}

static void wait_for_child(void) {
    int status = 0;
    fflush(stdout);
    if (fork() != 0 && (wait(&status) < 0 || status != 0))
        exit(1);
}

static bool open_as(const char *step, const char *path) {
    if (strcmp(step, "local") == 0)
        opened(dlopen(path, RTLD_LAZY));
    else if (strcmp(step, "global") == 0)
        opened(dlopen(path, RTLD_NOW | RTLD_GLOBAL));
    else if (strcmp(step, "deep") == 0)
        opened(dlopen(path, RTLD_NOW | RTLD_DEEPBIND));
    else if (strcmp(step, "apart") == 0)
        opened(dlmopen(LM_ID_NEWLM, path, RTLD_NOW));
    else
        return false;
    return true;
}

static void take_step(const char *step, const char *value) {
    if (strcmp(step, "close") == 0)
        dlclose(library);
    else if (strcmp(step, "handle") == 0)
        call(dlsym(library, value));
    else if (strcmp(step, "default") == 0)
        call(dlsym(RTLD_DEFAULT, value));
    else if (strcmp(step, "next") == 0)
        call(dlsym(RTLD_NEXT, value));
    else if (strcmp(step, "version") == 0)
        call(dlvsym(RTLD_DEFAULT, "nvrtcProbe", value));
    else if (strcmp(step, "keep") == 0)
        kept = dlsym(library, value);
    else if (strcmp(step, "kept") == 0)
        call(kept);
    else if (strcmp(step, "fork") == 0)
        wait_for_child();
    else if (strcmp(step, "forbid-code") != 0)
        abort();
    else if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0) < 0)
        exit(EXIT_SKIPPED);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *step = strsep(&value, "=");
        if (!open_as(step, value))
            take_step(step, value ? value : "");
    }
    return 0;
}
