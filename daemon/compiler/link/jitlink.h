/* Calls nvJitLink, which is opened at run time. A toolkit may lack it, and then only links fail. */
#pragma once

#include "proto/cuda/input_kind.h"
#include "proto/wire.h"

struct link_input {
    const char *name;
    enum input_kind kind;
    struct span bytes; /* with a NUL after them */
};

/* Loads nvJitLink and the device runtime, and adds both to `build_id`. Either path may be "". */
void jitlink_load(const char *library_path, const char *device_runtime_path,
                  struct buffer *build_id);
bool jitlink_is_loaded(void);

/* Returns libcudadevrt.a, which has no bytes if the toolkit lacks it. */
struct link_input jitlink_device_runtime(void);

/* nvJitLink reports some errors on standard error alone. Call this before entering the sandbox. */
bool jitlink_capture_stderr(void);

/* Returns false if any step failed. `log` gets nvJitLink's logs and its standard error. */
bool jitlink_link(const struct link_input *inputs, size_t count, struct span options,
                  struct buffer *cubin, struct buffer *log);
