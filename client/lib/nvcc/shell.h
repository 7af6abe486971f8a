/*
 * nvcc starts its steps through a shell, and quotes little. As `nvcc --dryrun` shows, it puts
 * macros and paths between double quotes, and pastes in the values of other options bare. These
 * functions say which texts come through that as text.
 */
#pragma once

#include "util/buffer.h"

#define SHELL_BARE_PUNCTUATION "-_=+.,:/@%"

/* For a word that nvcc may paste in bare. Balanced double quotes may be allowed in it. */
bool shell_keeps_bare(struct span word, bool allows_quotes);

/* For the values of -D and -U, and for a path. */
bool shell_keeps_macro(struct span macro);
bool shell_keeps_path(struct span path);

/* For a path that kcache passes, which must also have no comma: nvcc splits lists there. */
bool nvcc_takes_path(struct span path);

/* For a path that exists. nvcc also resolves that, and gives the shell the real path. */
bool nvcc_takes_file(const char *path);
