#include "client/runs/launcher/environment.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/dropin.h"
#include "util/alloc.h"
#include "util/text.h"

static const char *first_preload; /* setenv does not free a value */

bool search_path(struct span name, struct buffer *path) {
    const char *folders = getenv("PATH");
    for (struct span rest = span_text(folders ? folders : "/bin:/usr/bin"); rest.size > 0;) {
        struct stat status;
        struct span folder = span_cut(&rest, ':');
        path->size = 0;
        buffer_printf(path, "%.*s/%.*s", SPAN_FORMAT(folder.size > 0 ? folder : span_text(".")),
                      SPAN_FORMAT(name));
        if (stat(must_string(path).data, &status) == 0 && S_ISREG(status.st_mode) &&
            access(path->data, X_OK) == 0)
            return true;
    }
    return false;
}

_Noreturn void exec_program(const char *path, char *const *argv) {
    enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
    SCOPED_BUFFER(name);
    execvp(path, argv);
    int error = errno;
    text_append_line(&name, span_text(path));
    fprintf(stderr, "kcache: cannot run %s: %s%s\n", buffer_text(&name), strerror(error),
            error == ENOENT && !strchr(path, '/') ? "; put its folder on PATH, or give its path"
                                                  : "");
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

void environment_remove_dropin(void) {
    SCOPED_BUFFER(others);
    first_preload = getenv("LD_PRELOAD");
    for (const char *rest = first_preload; rest && *rest;) {
        struct span item = span_of(rest, strcspn(rest, ": "));
        if (item.size > 0 && !span_contains(item, DROPIN_LIBRARY))
            buffer_printf(&others, "%s%.*s", others.size > 0 ? ":" : "", SPAN_FORMAT(item));
        rest += item.size + (rest[item.size] != '\0');
    }
    must(others.size > 0 ? setenv("LD_PRELOAD", must_string(&others).data, 1) == 0
                         : unsetenv("LD_PRELOAD") == 0);
}

void environment_restore_dropin(void) {
    char pid[16];
    if (!first_preload)
        return;
    snprintf(pid, sizeof pid, "%d", getpid());
    must(setenv("LD_PRELOAD", first_preload, 1) == 0 && setenv(LAUNCHED_VARIABLE, pid, 1) == 0);
}

bool stream_is_terminal(size_t stream) {
    return isatty(STDOUT_FILENO + (int)stream);
}
