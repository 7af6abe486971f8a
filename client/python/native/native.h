/*
 * The extension kcache._native: libkcache's calls for the Python package, which checks and converts
 * all arguments first. kcache/_native.pyi describes each function.
 *
 * One binary serves every CPython from 3.9, whichever release's headers it was built with. So the
 * extension avoids Py_RETURN_NONE and the "#" formats, which newer headers define in ways that fail
 * on older interpreters. It takes bytes and addresses, as 3.9's limited API has no buffer protocol.
 */
#pragma once

#define Py_LIMITED_API 0x03090000
#include <Python.h>
#include <stdbool.h>

#include "kcache.h"

static inline void drop_reference(PyObject **object) {
    Py_XDECREF(*object);
}

/* A reference that is dropped at the end of its scope. */
#define OWNED __attribute__((cleanup(drop_reference))) PyObject *

#define UNUSED __attribute__((unused))

static inline PyObject *new_reference(PyObject *object) {
    Py_XINCREF(object);
    return object;
}

static inline PyObject *none_if(bool has_succeeded) {
    return has_succeeded ? new_reference(Py_None) : NULL;
}

/* Takes over `item`, which is NULL if it could not be made. */
static inline bool list_take(PyObject *list, PyObject *item) {
    OWNED taken = item;
    return list && taken && PyList_Append(list, taken) == 0;
}

static inline void *pointer_to(unsigned long long address) {
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

/* Frees an object of one of the extension's types, or of a subclass. */
static inline void free_object(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}
