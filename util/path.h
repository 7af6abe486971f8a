/* Paths as text. Nothing here asks the file system. */
#pragma once

#include "util/buffer.h"

/* What stands before the last slash: "a" of "a/b.h", "/" of "/b.h", "" of "b.h". */
struct span path_directory(struct span path);

/* What follows the last slash, or all of a path that has none. */
struct span path_file_name(struct span path);

/* Appends an absolute path without its ".", ".." and repeated slashes. */
void path_append_normal(struct buffer *out, struct span path);

/* Appends a path without its "." and spare slashes. A ".." stays, as it may follow a symlink. */
void path_append_plain(struct buffer *out, struct span path);

/* Whether `path`, as it is written, is `directory` or lies beneath it. */
bool path_is_within(struct span path, struct span directory);

/* Skips each leading "/.": gives "/a" for "/././a". */
struct span path_without_dots(struct span path);
