/* Source files as people save them, made into what NVRTC can read. */
#pragma once

#include "util/buffer.h"

/*
 * Drops a byte-order mark and closing NULs, decodes UTF-16, and makes every line end in a line
 * feed. `text` comes to point into `storage` if it has to change. False, with a sentence about
 * `name`, for what cannot be mended.
 */
bool source_text_clean(struct span *text, struct buffer *storage, struct span name,
                       struct buffer *problem);

/* NVRTC takes C strings, and would silently drop whatever follows a NUL. */
bool source_text_is_whole(struct span text, struct span name, struct buffer *problem);
