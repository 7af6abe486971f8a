/*
 * Reads CuPy's arrays and PyTorch's tensors, and their streams, for the fast path of a launch. Both
 * offer __cuda_array_interface__, but making that dictionary takes longer than a launch.
 *
 * A reader returns false for anything that is not plainly right, perhaps with an exception set.
 * kcache/_arrays.py then reads the same attributes, and accepts the value or says what is wrong.
 */
#pragma once

#include "client/python/native/native.h"

struct framework;

/* A contiguous array on a GPU. */
struct array {
    const struct framework *framework;
    unsigned long long address;
    long device;
};

extern PyMethodDef framework_functions[];

bool frameworks_init(void);

/* `dtypes` is a set, which must hold the array's dtype. */
bool framework_read_array(PyObject *object, PyObject *dtypes, struct array *array);

bool framework_current_stream(const struct framework *framework, long device, void **stream);

/* Takes an int, or a framework's stream object. */
bool framework_read_stream(PyObject *object, void **stream);
