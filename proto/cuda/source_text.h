/* Converts source files, however an editor saved them, to text that NVRTC can read. */
#pragma once

#include "util/buffer.h"

/* Drops a byte-order mark and trailing NULs, decodes UTF-16, and makes every line end in a line
 * feed. If the bytes have to be rewritten, `text` then points into `storage`. Returns false, with a
 * sentence about `name` in `problem`, if the text cannot be converted. */
bool source_text_clean(struct span *text, struct buffer *storage, struct span name,
                       struct buffer *problem);

/* False, with a sentence in `problem`, if the text has a NUL, at which NVRTC would stop. */
bool source_text_is_whole(struct span text, struct span name, struct buffer *problem);
