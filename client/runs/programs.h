/*
 * A program run is one call of nvcc, ptxas or a host compiler, with all the processes that it
 * starts. This file tells programs apart by their file names. It allocates nothing, because the
 * drop-in and the watcher use it inside other programs, before those have started.
 */
#pragma once

#include "util/span.h"

enum program {
    PROGRAM_UNKNOWN,
    PROGRAM_NVCC,
    PROGRAM_PTXAS,
    PROGRAM_GCC,          /* the driver of GCC */
    PROGRAM_CLANG,        /* a driver that also preprocesses and compiles */
    PROGRAM_PREPROCESSOR, /* GCC's cc1 and cc1plus */
    PROGRAM_SHELL,
    PROGRAM_ENV,
    PROGRAM_OTHER, /* known to learn of the world through nothing but files and getenv */
};

/* Takes a path or a bare name, with or without a target before it and a version after it. */
enum program program_named(const char *path);

static inline bool program_is_host_compiler(enum program program) {
    return program == PROGRAM_GCC || program == PROGRAM_CLANG;
}

static inline bool program_can_be_launched(enum program program) {
    return program == PROGRAM_NVCC || program == PROGRAM_PTXAS || program_is_host_compiler(program);
}

/* Whether a call is one like `nvcc --version`, with no file to compile. `argv` ends with NULL. */
static inline bool program_is_only_asked(char *const *argv) {
    return !argv[0] || !argv[1] || (!argv[2] && argv[1][0] == '-');
}

/* Whether the drop-in hands this call to the launcher. */
bool program_run_is_wanted(enum program program, char *const *argv);
