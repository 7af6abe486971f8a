#pragma once

#include "util/buffer.h"

/* Appends, in hex, what tells one build of a dlopen'ed library from another: its GNU build ID, or a
 * digest of its read-only segments if it has no ID that parses, as in NVRTC 12.4. */
void build_id_append(struct buffer *out, void *library);

/* Finds the GNU build ID in the bytes of a note segment. */
bool build_id_in_notes(struct span notes, struct span *id);
