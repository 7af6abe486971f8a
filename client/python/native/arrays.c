#include "client/python/native/arrays.h"

#include "client/python/native/driver.h"

/* These are set when the package first meets one of the framework's arrays, and are never freed. */
struct framework {
    PyObject *array_type, *second_array_type, *stream_type;
    PyObject *stream_attribute; /* the name under which a stream object has its handle */
    PyObject *current_stream;   /* takes a device, and returns an int or a stream object */
    PyObject *is_grad_enabled;
};

static struct framework cupy, torch;

// clang-format off
#define NAMES(X) \
    X(__cuda_array_interface__) X(_c_contiguous) X(data) X(data_ptr) X(device_id) X(dtype) \
    X(get_device) X(is_contiguous) X(is_cuda) X(is_neg) X(is_nested) X(mask) X(ptr) \
    X(requires_grad) X(shape) X(stream) X(strides) X(typestr)
// clang-format on

#define DECLARE_NAME(name) PyObject *name;
static struct { NAMES(DECLARE_NAME) } names;

bool arrays_init(void) {
#define AND_INTERN(name) &&(names.name = PyUnicode_InternFromString(#name))
    return true NAMES(AND_INTERN);
}

static PyObject *call_method(PyObject *object, PyObject *name) {
    return PyObject_CallMethodObjArgs(object, name, NULL);
}

/* These three take over `value`, which is NULL if it could not be read. */
static bool is_value(PyObject *value, const PyObject *wanted) {
    OWNED taken = value;
    return taken == wanted;
}

static bool read_address(PyObject *value, unsigned long long *address) {
    OWNED taken = value;
    return taken && PyLong_CheckExact(taken) &&
           (*address = PyLong_AsUnsignedLongLong(taken)) != ULLONG_MAX;
}

static bool read_device(PyObject *value, long *device) {
    OWNED taken = value;
    return taken && (*device = PyLong_AsLong(taken)) >= 0;
}

static bool has_dtype(PyObject *object, PyObject *dtypes) {
    OWNED dtype = PyObject_GetAttr(object, names.dtype);
    return dtype && PySet_Contains(dtypes, dtype) == 1;
}

static bool read_cupy(PyObject *object, struct array *array) {
    OWNED memory = PyObject_GetAttr(object, names.data);
    return memory && is_value(PyObject_GetAttr(object, names._c_contiguous), Py_True) &&
           read_address(PyObject_GetAttr(memory, names.ptr), &array->address) &&
           read_device(PyObject_GetAttr(memory, names.device_id), &array->device);
}

static bool is_outside_autograd(PyObject *tensor) {
    return is_value(PyObject_GetAttr(tensor, names.requires_grad), Py_False) ||
           (!PyErr_Occurred() &&
            is_value(PyObject_CallObject(torch.is_grad_enabled, NULL), Py_False));
}

static bool read_torch(PyObject *tensor, struct array *array) {
    return is_value(PyObject_GetAttr(tensor, names.is_cuda), Py_True) &&
           is_value(PyObject_GetAttr(tensor, names.is_nested), Py_False) &&
           is_value(call_method(tensor, names.is_contiguous), Py_True) &&
           is_value(call_method(tensor, names.is_neg), Py_False) && is_outside_autograd(tensor) &&
           read_address(call_method(tensor, names.data_ptr), &array->address) &&
           read_device(call_method(tensor, names.get_device), &array->device);
}

/* A borrowed reference. A field that is left out counts as None. */
static PyObject *field(PyObject *interface, PyObject *name) {
    PyObject *value = PyDict_GetItem(interface, name);
    return value ? value : Py_None;
}

static bool has_elements(PyObject *shape) {
    for (Py_ssize_t i = 0; PyTuple_Check(shape) && i < PyTuple_Size(shape); i++) {
        if (PyLong_AsLong(PyTuple_GetItem(shape, i)) <= 0)
            return false;
    }
    return PyTuple_Check(shape);
}

static bool read_interface(PyObject *object, PyObject *accepted, struct array *array) {
    OWNED interface = PyObject_GetAttr(object, names.__cuda_array_interface__);
    if (!interface || !PyDict_CheckExact(interface) || field(interface, names.mask) != Py_None ||
        field(interface, names.strides) != Py_None || !has_elements(field(interface, names.shape)))
        return false;
    PyObject *typestr = field(interface, names.typestr), *data = field(interface, names.data);
    PyObject *stream = field(interface, names.stream);
    if (!PyUnicode_CheckExact(typestr) || PySet_Contains(accepted, typestr) != 1 ||
        !PyTuple_CheckExact(data) || PyTuple_Size(data) != 2)
        return false;
    array->is_read_only = PyTuple_GetItem(data, 1) != Py_False;
    return read_address(new_reference(PyTuple_GetItem(data, 0)), &array->address) &&
           (stream == Py_None ||
            (read_address(new_reference(stream), &array->stream) && array->stream != 0)) &&
           driver_device_of(array->address, &array->device);
}

bool array_read(PyObject *object, PyObject *accepted, struct array *array) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    *array = (struct array){0};
    if (type == cupy.array_type) {
        array->framework = &cupy;
        return has_dtype(object, accepted) && read_cupy(object, array) && array->address != 0;
    }
    if (type == torch.array_type || type == torch.second_array_type) {
        array->framework = &torch;
        return has_dtype(object, accepted) && read_torch(object, array) && array->address != 0;
    }
    return PySet_Contains(accepted, type) == 1 && read_interface(object, accepted, array);
}

bool stream_read(PyObject *object, void **stream) {
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject *attribute = type == cupy.stream_type    ? cupy.stream_attribute
                          : type == torch.stream_type ? torch.stream_attribute
                                                      : NULL;
    unsigned long long handle = 0;
    bool is_read = read_address(
        attribute ? PyObject_GetAttr(object, attribute) : new_reference(object), &handle);
    *stream = pointer_to(handle);
    return is_read;
}

bool framework_current_stream(const struct framework *framework, long device, void **stream) {
    OWNED number = PyLong_FromLong(device);
    OWNED current =
        number ? PyObject_CallFunctionObjArgs(framework->current_stream, number, NULL) : NULL;
    unsigned long long handle = 0;
    bool is_read =
        current && read_address(PyLong_CheckExact(current)
                                    ? new_reference(current)
                                    : PyObject_GetAttr(current, framework->stream_attribute),
                                &handle);
    *stream = pointer_to(handle);
    return is_read;
}

static PyObject *register_framework(UNUSED PyObject *self, PyObject *args) {
    const char *name;
    struct framework given;
    if (!PyArg_ParseTuple(args, "sOOOUOO", &name, &given.array_type, &given.second_array_type,
                          &given.stream_type, &given.stream_attribute, &given.current_stream,
                          &given.is_grad_enabled))
        return NULL;
    Py_INCREF(args); /* which keeps all of them */
    *(strcmp(name, "cupy") == 0 ? &cupy : &torch) = given;
    return none_if(true);
}

PyMethodDef array_functions[] = {
    {"register_framework", register_framework, METH_VARARGS, NULL},
    {0},
};
