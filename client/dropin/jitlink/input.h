/* The inputs of a link: reading their files, and what can be told of them without nvJitLink. */
#pragma once

#include "util/buffer.h"

/* When nvJitLink has real work to do for an input, as opposed to copying it. */
enum input_work { WORK_NONE, WORK_AT_COMPLETE, WORK_AT_ADD };

/* `type` is an nvJitLinkInputType, and `arch` is the link's, such as "sm_90". */
enum input_work input_work_of(int type, struct span bytes, const char *arch);

/* True if these bytes are all that nvJitLink will read. It trusts the sizes in an input's headers
 * over the size that it is given, and reads the files that an index or thin archive names. */
bool input_is_self_contained(int type, struct span bytes);

/* From this size on, copying an input takes longer than some links do. */
enum { LARGE_INPUT_BYTES = 16 << 20 };

/* The contents of a file that is added to a link. A zeroed input_file is empty. */
struct input_file {
    struct span bytes; /* with a NUL after them */
    struct buffer copy;
    bool is_mapped; /* true for a large file, whose `bytes` then change if the file does */
};

/* False for anything but a regular file. A pipe is left unopened, for the real library to read. */
bool input_file_open(struct input_file *file, const char *path);
void input_file_close(struct input_file *file);
