/* Compresses bytes as one zstd frame, and back. The output buffer must be empty. */
#pragma once

#include "util/buffer.h"

bool compress_bytes(struct span plain, struct buffer *packed);

/* False if the frame is damaged, or holds more than a reply can. */
bool decompress_bytes(struct span packed, struct buffer *plain);
