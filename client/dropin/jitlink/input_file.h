/* The bytes of a file that a program adds to a link. A zeroed input_file is empty. */
#pragma once

#include "util/buffer.h"

/* From this size on, a copy of an input costs more than some links take. */
enum { LARGE_INPUT_BYTES = 16 << 20 };

struct input_file {
    struct span bytes; /* with a NUL after them */
    struct buffer copy;
    bool is_mapped; /* a large file is, so its bytes change if the file does */
};

/* False for anything but a regular file. A pipe, for example, is left unopened for the library. */
bool input_file_open(struct input_file *file, const char *path);
void input_file_close(struct input_file *file);
