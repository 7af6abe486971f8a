/*
 * Reads arrays and streams for the fast path of a launch. CuPy's arrays and PyTorch's tensors are
 * read by their own attributes, as making their __cuda_array_interface__ takes longer than a
 * launch.
 *
 * A reader returns false for anything that is not plainly right, perhaps with an exception set.
 * kcache/_arrays.py then reads the same attributes, and accepts the value or says what is wrong.
 */
#pragma once

#include "client/python/native/native.h"

struct framework;

/* A contiguous array in one GPU's memory, which is not empty. */
struct array {
    const struct framework *framework; /* NULL for any other __cuda_array_interface__ */
    unsigned long long address;
    unsigned long long stream; /* the one that such an interface names, or 0 */
    long device;
    bool is_read_only;
};

extern PyMethodDef array_functions[];

bool arrays_init(void);

/* The set `accepted` must hold a framework's dtype, or else the array's type and its typestr. */
bool array_read(PyObject *object, PyObject *accepted, struct array *array);

bool framework_current_stream(const struct framework *framework, long device, void **stream);

/* Takes an int, or a framework's stream object. */
bool stream_read(PyObject *object, void **stream);
