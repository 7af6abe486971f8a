/*
 * A launch in the caller's context has two paths. The general path is Kernel._launch, in Python. It
 * holds every rule and every message. The fast path, here, serves only what is plainly right:
 * numbers that fit, and arrays of one framework on the current context's device, with dtypes that
 * the general path has accepted for that parameter before. For anything else it changes nothing,
 * and calls the general path.
 */
#include "client/python/native/launcher.h"

#include <float.h>
#include <math.h>

#include "client/python/native/arrays.h"
#include "client/python/native/driver.h"
#include "client/python/native/instance.h"
#include "client/python/native/library_call.h"

enum { MOST_PACKED_BYTES = 4096, MOST_CONTEXTS = 16 };

/* The values are those of ParameterType.fast_kind in kcache/_parameters.py. */
enum kind { SIGNED = 'i', UNSIGNED = 'u', BOOLEAN = 'b', FLOATING = 'f', POINTER = 'p' };

struct parameter {
    int kind;
    unsigned offset, size;
    unsigned alignment; /* of what a pointer points at, as is `is_const` */
    int is_const;
    PyObject *accepted; /* a set of the types and dtypes that the general path has accepted */
};

/* The kernel as it is loaded in one context. */
struct binding {
    unsigned long long context_id;
    long device;
    struct handle *instance;
    const kcache_function *function;
};

struct launcher {
    PyObject base;
    PyObject *description; /* NULL until the parameters are set. It owns their sets. */
    struct parameter *parameters;
    Py_ssize_t parameter_count;
    size_t packed_size;
    struct binding bindings[MOST_CONTEXTS];
    unsigned bindings_made;
};

struct launch {
    kcache_launch_config config;
    bool has_stream;
    struct array array; /* the latest one read. All have the same framework, device and stream. */
    _Alignas(16) char packed[MOST_PACKED_BYTES];
};

static struct { PyObject *grid, *block, *shared_bytes, *stream, *general_path; } names;

/* ---- Arguments ---- */

static bool read_integer(PyObject *object, long long *value) {
    int overflow = 0;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    return !overflow && (*value != -1 || !PyErr_Occurred());
}

static bool is_accepted_type(const struct parameter *parameter, PyObject *object) {
    return PySet_Contains(parameter->accepted, (PyObject *)Py_TYPE(object)) == 1;
}

static bool pack_integer(const struct parameter *parameter, PyObject *object, char *out) {
    long long value = 0;
    OWNED integer = PyLong_CheckExact(object) || PyBool_Check(object) ? new_reference(object)
                    : is_accepted_type(parameter, object)             ? PyNumber_Long(object)
                                                                      : NULL;
    if (!integer || !read_integer(integer, &value))
        return false;
    unsigned bits =
        parameter->kind == BOOLEAN ? 1 : parameter->size * 8 - (parameter->kind == SIGNED);
    long long most = bits >= 63 ? LLONG_MAX : (1LL << bits) - 1;
    memcpy(out, &value, parameter->size); /* CUDA's hosts are little-endian */
    return value <= most && value >= (parameter->kind == SIGNED ? -most - 1 : 0);
}

static bool read_real(const struct parameter *parameter, PyObject *object, double *value) {
    enum { EXACT_IN_ANY_FLOAT = 1 << FLT_MANT_DIG };
    long long integer = 0;
    if (PyLong_CheckExact(object)) {
        bool is_read = read_integer(object, &integer);
        *value = (double)integer;
        return is_read && integer >= -EXACT_IN_ANY_FLOAT && integer <= EXACT_IN_ANY_FLOAT;
    }
    if (!PyFloat_CheckExact(object) && !is_accepted_type(parameter, object))
        return false;
    *value = PyFloat_AsDouble(object);
    return *value != -1.0 || !PyErr_Occurred();
}

static bool pack_real(const struct parameter *parameter, PyObject *object, char *out) {
    double value = 0;
    if (!read_real(parameter, object, &value))
        return false;
    if (parameter->size == sizeof value) {
        memcpy(out, &value, sizeof value);
        return true;
    }
    if (value != 0 && !isinf(value) && !(fabs(value) >= FLT_MIN && fabs(value) <= FLT_MAX))
        return false;
    memcpy(out, &(float){(float)value}, sizeof(float));
    return true;
}

static bool pack_pointer(const struct parameter *parameter, PyObject *object,
                         struct launch *launch) {
    struct array array = {0}, *earlier = &launch->array;
    if (object == Py_None)
        return is_accepted_type(parameter, object);
    if (!array_read(object, parameter->accepted, &array) ||
        (array.address & (parameter->alignment - 1)) != 0 ||
        (array.is_read_only && !parameter->is_const))
        return false;
    if (earlier->address && (earlier->framework != array.framework ||
                             earlier->device != array.device || earlier->stream != array.stream))
        return false;
    *earlier = array;
    memcpy(launch->packed + parameter->offset, &array.address, sizeof array.address);
    return true;
}

static bool pack_argument(const struct parameter *parameter, PyObject *object,
                          struct launch *launch) {
    switch (parameter->kind) {
    case POINTER:
        return pack_pointer(parameter, object, launch);
    case FLOATING:
        return pack_real(parameter, object, launch->packed + parameter->offset);
    case SIGNED:
    case UNSIGNED:
    case BOOLEAN:
        return pack_integer(parameter, object, launch->packed + parameter->offset);
    default: /* a struct, given as bytes */
        if (!PyBytes_CheckExact(object) || PyBytes_Size(object) != parameter->size ||
            !is_accepted_type(parameter, object))
            return false;
        memcpy(launch->packed + parameter->offset, PyBytes_AsString(object), parameter->size);
        return true;
    }
}

static bool pack_arguments(const struct launcher *launcher, PyObject *args, struct launch *launch) {
    if (PyTuple_Size(args) != launcher->parameter_count)
        return false;
    memset(launch->packed, 0, launcher->packed_size);
    for (Py_ssize_t i = 0; i < launcher->parameter_count; i++) {
        if (!pack_argument(&launcher->parameters[i], PyTuple_GetItem(args, i), launch))
            return false;
    }
    return true;
}

/* ---- Keywords ---- */

static bool read_count(PyObject *object, long long least, uint32_t *count) {
    long long value = 0;
    bool is_read = PyLong_CheckExact(object) && read_integer(object, &value);
    *count = (uint32_t)value;
    return is_read && value >= least && value <= INT32_MAX;
}

static bool read_sides(PyObject *object, uint32_t sides[3]) {
    if (!PyTuple_CheckExact(object))
        return read_count(object, 1, sides);
    Py_ssize_t count = PyTuple_Size(object), axis = 0;
    while (axis < count && axis < 3 && read_count(PyTuple_GetItem(object, axis), 1, sides + axis))
        axis++;
    return count > 0 && axis == count;
}

/* Python interns the keywords of a call, so a comparison of pointers finds them. */
static bool read_keyword(const PyObject *name, PyObject *value, struct launch *launch) {
    uint32_t bytes = 0;
    if (name == names.grid || name == names.block)
        return read_sides(value, name == names.grid ? launch->config.grid : launch->config.block);
    if (name == names.stream) {
        launch->has_stream = value != Py_None;
        return !launch->has_stream || stream_read(value, &launch->config.stream);
    }
    if (name != names.shared_bytes || !read_count(value, 0, &bytes))
        return false;
    launch->config.shared_bytes = bytes;
    return true;
}

static bool read_keywords(PyObject *keywords, struct launch *launch) {
    PyObject *name, *value;
    int required = 0;
    for (Py_ssize_t at = 0; keywords && PyDict_Next(keywords, &at, &name, &value);) {
        if (!read_keyword(name, value, launch))
            return false;
        required += name == names.grid || name == names.block;
    }
    return required == 2;
}

/* ---- Launching ---- */

static struct binding *binding_for(struct launcher *launcher, unsigned long long context_id) {
    for (unsigned i = 0; i < launcher->bindings_made && i < MOST_CONTEXTS; i++) {
        if (launcher->bindings[i].context_id == context_id)
            return &launcher->bindings[i];
    }
    return NULL;
}

/* Ordering two streams is left to the general path. */
static bool choose_stream(struct launch *launch) {
    const struct array *array = &launch->array;
    if (launch->has_stream)
        return !array->stream || pointer_to(array->stream) == launch->config.stream;
    launch->config.stream = pointer_to(array->stream);
    return !array->framework ||
           framework_current_stream(array->framework, array->device, &launch->config.stream);
}

/* Returns NULL if the launch needs the general path. */
static const struct binding *prepare(struct launcher *launcher, PyObject *args, PyObject *keywords,
                                     struct launch *launch) {
    const struct array *array = &launch->array;
    unsigned long long context_id = 0;
    if (!launcher->description || launcher->bindings_made == 0 ||
        !read_keywords(keywords, launch) || !pack_arguments(launcher, args, launch))
        return NULL;
    if (!choose_stream(launch))
        return NULL;
    if (!driver_current_context(&context_id))
        return NULL;
    const struct binding *binding = binding_for(launcher, context_id);
    bool is_usable = binding && !binding->instance->is_closed &&
                     (!array->address || array->device == binding->device);
    return is_usable ? binding : NULL;
}

static PyObject *call_launcher(PyObject *self, PyObject *args, PyObject *keywords) {
    struct launcher *launcher = (struct launcher *)self;
    struct launch launch; /* `packed` is large, and is cleared only as far as it is used */
    launch.config = (kcache_launch_config)KCACHE_LAUNCH_CONFIG_INIT;
    launch.has_stream = false;
    launch.array = (struct array){0};
    const struct binding *binding = prepare(launcher, args, keywords, &launch);
    if (binding) {
        struct library_call call;
        const kcache_function *function = binding->function;
        size_t size = launcher->packed_size;
        library_call_begin(&call, binding->instance);
        return none_if(library_call_end(
            &call, kcache_launch_packed(function, &launch.config, launch.packed, size)));
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return NULL; /* such as KeyboardInterrupt */
    PyErr_Clear();
    OWNED general_path = PyObject_GetAttr(self, names.general_path);
    return general_path ? PyObject_Call(general_path, args, keywords) : NULL;
}

/* ---- What the general path tells the fast path ---- */

static bool read_parameters(struct launcher *launcher, PyObject *description) {
    for (Py_ssize_t i = 0; i < launcher->parameter_count; i++) {
        struct parameter *parameter = &launcher->parameters[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(description, i), "CIIIpO!", &parameter->kind,
                              &parameter->offset, &parameter->size, &parameter->alignment,
                              &parameter->is_const, &PySet_Type, &parameter->accepted))
            return false;
        size_t end = (size_t)parameter->offset + parameter->size;
        launcher->packed_size = end > launcher->packed_size ? end : launcher->packed_size;
    }
    return true;
}

static PyObject *set_parameters(PyObject *self, PyObject *description) {
    struct launcher *launcher = (struct launcher *)self;
    Py_ssize_t count = PyTuple_Size(description);
    if (count < 0 || launcher->parameters)
        return none_if(count >= 0);
    launcher->parameters = calloc((size_t)count + 1, sizeof *launcher->parameters);
    if (!launcher->parameters)
        return PyErr_NoMemory();
    launcher->parameter_count = count;
    if (!read_parameters(launcher, description))
        return NULL;
    if (launcher->packed_size <= MOST_PACKED_BYTES)
        launcher->description = new_reference(description);
    return none_if(true);
}

static PyObject *bind_context(PyObject *self, PyObject *args) {
    struct launcher *launcher = (struct launcher *)self;
    struct binding binding = {0};
    PyObject *handle;
    const char *symbol;
    kcache_instance *instance = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "KlOs", &binding.context_id, &binding.device, &handle, &symbol) ||
        !(instance = library_call_begin_on(&call, handle, &instance_kind)))
        return NULL;
    kcache_code code = kcache_get_function(instance, symbol, &binding.function);
    void *driver_handle = code ? NULL : kcache_function_handle(binding.function);
    if (!library_call_end(&call, code))
        return NULL;
    driver_find_functions();
    struct binding *place = binding_for(launcher, binding.context_id);
    if (!place)
        place = &launcher->bindings[launcher->bindings_made++ % MOST_CONTEXTS];
    PyObject *replaced = (PyObject *)place->instance;
    binding.instance = (struct handle *)new_reference(handle);
    *place = binding;
    Py_XDECREF(replaced);
    return PyLong_FromVoidPtr(driver_handle);
}

static void deallocate(PyObject *self) {
    struct launcher *launcher = (struct launcher *)self;
    for (size_t i = 0; i < MOST_CONTEXTS; i++)
        Py_XDECREF((PyObject *)launcher->bindings[i].instance);
    Py_XDECREF(launcher->description);
    free(launcher->parameters);
    free_object(self);
}

bool launcher_add_type(PyObject *extension) {
    static PyMethodDef methods[] = {
        {"_set_parameters", set_parameters, METH_O, NULL},
        {"_bind_context", bind_context, METH_VARARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_call, call_launcher},
        {Py_tp_dealloc, deallocate},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"kcache._native.Launcher", sizeof(struct launcher), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    OWNED type = PyType_FromSpec(&spec);
    return type && PyObject_SetAttrString(extension, "Launcher", type) == 0 &&
           (names.grid = PyUnicode_InternFromString("grid")) &&
           (names.block = PyUnicode_InternFromString("block")) &&
           (names.shared_bytes = PyUnicode_InternFromString("shared_bytes")) &&
           (names.stream = PyUnicode_InternFromString("stream")) &&
           (names.general_path = PyUnicode_InternFromString("_launch"));
}
