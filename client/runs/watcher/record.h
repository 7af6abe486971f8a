/*
 * The watcher is preloaded into every process of a program run that the launcher has missed in the
 * cache. It wraps the functions of libc that reach files, variables and other programs, and writes
 * each use to the watch log (client/runs/watch_log.h). What libc and the dynamic loader open for
 * themselves passes no wrapper; client/runs/launcher/libc_inputs.h accounts for that.
 *
 * A wrapper can be called while a program's own malloc starts up, or between vfork and exec. So
 * nothing here allocates or takes a lock, and every function keeps errno.
 */
#pragma once

#include <dlfcn.h>

#include "client/runs/programs.h"
#include "client/runs/watch_log.h"

#define EXPORTED __attribute__((visibility("default")))

/* The definition that the wrapper `name` hides. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        if (!real)                                                                                 \
            *(void **)&real = dlsym(RTLD_NEXT, #name);                                             \
        real;                                                                                      \
    })

/* NULL if this process is not being watched. */
struct watch_log *watch_log(void);
enum program watched_program(void);
/* Its executable, with no symbolic link in the path. */
const char *watched_executable(void);

/* Like getenv, but is not recorded. */
char *find_variable(const char *name);

void record_text(enum watch_event event, const char *text);
/* Records a path, which is relative to `folder` or AT_FDCWD, and what is there now. */
void record_path(enum watch_event event, int folder, const char *path);
/* Records a path that was opened for reading. `fd` is the result, which may be -1. */
void record_read(int folder, const char *path, int fd);

/* Call when the working directory may have changed. */
void record_new_workdir(void);
