/* How the launcher finds the real program, and what it takes out of that program's environment. */
#pragma once

#include "util/buffer.h"

/* Sets `path` to the first executable file of this name in $PATH. False if there is none. */
bool search_path(struct span name, struct buffer *path);

/* If it cannot, it says why and exits with 126 or 127, as a shell does. */
_Noreturn void exec_program(const char *path, char *const *argv);

/* The drop-in would catch the compilers that a cached run starts, and is no input of that run. */
void environment_remove_dropin(void);
/* For a call that is not cached, but may start others that can be. */
void environment_restore_dropin(void);

/* Whether standard output (0) or standard error (1) is a terminal. */
bool stream_is_terminal(size_t stream);
