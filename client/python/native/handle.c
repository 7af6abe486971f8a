#include "client/python/native/handle.h"

static PyTypeObject *handle_type;

static void free_pointer(const struct handle_kind *kind, void *pointer) {
    if (!pointer)
        return;
    PyThreadState *thread = kind->may_wait ? PyEval_SaveThread() : NULL;
    kind->free(pointer);
    if (thread)
        PyEval_RestoreThread(thread);
}

static void free_if_unused(struct handle *handle) {
    if (!handle->is_closed || handle->users > 0)
        return;
    void *pointer = handle->pointer;
    handle->pointer = NULL;
    free_pointer(handle->kind, pointer);
}

PyObject *handle_new(const struct handle_kind *kind, void *pointer) {
    PyObject *object = PyErr_Occurred() ? NULL : PyType_GenericAlloc(handle_type, 0);
    if (!object) {
        free_pointer(kind, pointer);
        return NULL;
    }
    ((struct handle *)object)->kind = kind;
    ((struct handle *)object)->pointer = pointer;
    return object;
}

struct handle *handle_of(PyObject *object, const struct handle_kind *kind) {
    struct handle *handle = (struct handle *)object;
    if (Py_TYPE(object) != handle_type || handle->kind != kind)
        PyErr_Format(PyExc_TypeError, "%R is no handle of a kcache %s", object, kind->name);
    else if (handle->is_closed)
        PyErr_Format(PyExc_ValueError, "the %s is closed", kind->name);
    else
        return handle;
    return NULL;
}

void handle_use(struct handle *handle) {
    Py_INCREF(&handle->base);
    handle->users++;
}

void handle_release(struct handle *handle) {
    handle->users--;
    free_if_unused(handle);
    Py_DECREF(&handle->base);
}

static PyObject *close_handle(PyObject *self, UNUSED PyObject *nothing) {
    ((struct handle *)self)->is_closed = true;
    free_if_unused((struct handle *)self);
    return none_if(true);
}

static PyObject *is_closed(PyObject *self, UNUSED PyObject *nothing) {
    return PyBool_FromLong(((struct handle *)self)->is_closed);
}

static void deallocate(PyObject *self) {
    struct handle *handle = (struct handle *)self;
    if (handle->pointer && !handle->kind->is_left_if_open)
        free_pointer(handle->kind, handle->pointer);
    free_object(self);
}

bool handle_add_type(PyObject *extension) {
    static PyMethodDef methods[] = {
        {"close", close_handle, METH_NOARGS, NULL},
        {"is_closed", is_closed, METH_NOARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_dealloc, deallocate}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {"kcache._native.Handle", sizeof(struct handle), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    PyObject *type = PyType_FromSpec(&spec);
    handle_type = (PyTypeObject *)type;
    return type && PyObject_SetAttrString(extension, "Handle", type) == 0;
}
