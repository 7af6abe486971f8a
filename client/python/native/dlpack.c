/* The structs have the layout that DLPack's specification gives them in version 1. The capsule is
 * not consumed: it keeps the array's memory alive, and its own destructor releases that memory. */
#include "client/python/native/dlpack.h"

struct tensor {
    void *data;
    int32_t device_type, device;
    int32_t dimensions;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape, *strides; /* in elements; no strides stand for C order */
    uint64_t byte_offset;
};

struct versioned_tensor {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(void *);
    uint64_t flags;
    struct tensor tensor;
};

enum { FLAG_READ_ONLY = 1, FLAG_IS_COPY = 2 };

static PyObject *list_of(const int64_t *numbers, int32_t count) {
    OWNED list = PyList_New(0);
    for (int32_t i = 0; list && numbers && i < count; i++) {
        if (!list_take(list, PyLong_FromLongLong(numbers[i])))
            return NULL;
    }
    return new_reference(list);
}

/* What a kernel writes to a copy would be lost, so a copy counts as read-only. */
static PyObject *describe(const struct tensor *tensor, uint64_t flags) {
    return Py_BuildValue(
        "K(iii)NNN", (unsigned long long)(uintptr_t)tensor->data + tensor->byte_offset,
        tensor->type_code, tensor->type_bits, tensor->type_lanes,
        list_of(tensor->shape, tensor->dimensions), list_of(tensor->strides, tensor->dimensions),
        PyBool_FromLong((flags & (FLAG_READ_ONLY | FLAG_IS_COPY)) != 0));
}

static PyObject *read_capsule(UNUSED PyObject *self, PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return describe(PyCapsule_GetPointer(capsule, "dltensor"), 0);
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyErr_Format(PyExc_TypeError, "__dlpack__ returned %R, and no unused DLPack capsule",
                            capsule);
    const struct versioned_tensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (versioned->major != 1)
        return PyErr_Format(PyExc_TypeError, "__dlpack__ returned DLPack %u, and kcache knows 1",
                            versioned->major);
    return describe(&versioned->tensor, versioned->flags);
}

PyMethodDef dlpack_functions[] = {{"read_dlpack", read_capsule, METH_O, NULL}, {0}};
