/* What can be told of a link's input without nvJitLink. */
#pragma once

#include "proto/buffer.h"

/* Adding a cubin or LTO-IR only copies it, in under a millisecond. Adding PTX compiles it, and so
 * may adding a fatbin, an object or an archive, which can hold PTX. */
enum input_work { WORK_NONE, WORK_AT_COMPLETE, WORK_AT_ADD };

/* `type` is an nvJitLinkInputType. */
enum input_work input_work_of(int type, struct span bytes);

/* False unless these bytes are all that nvJitLink will read. It believes the sizes in an input's
 * headers over the size that it is given, and reads the files that an index or thin archive names.
 */
bool input_is_self_contained(int type, struct span bytes);

/* Reads a regular file, and puts a NUL after it. Any other kind, such as a pipe, is not opened. */
bool input_read_file(const char *path, struct buffer *contents);
bool input_file_holds(const char *path, struct span contents);
