#include "client/python/native/instance.h"

#include "client/python/native/library_call.h"
#include "client/python/native/module.h"

static void unload(void *instance) {
    kcache_unload(instance);
}

/* Queued launches and captured graphs need the instance, and hold no reference to it. */
const struct handle_kind instance_kind = {"instance", unload, .may_wait = true,
                                          .is_left_if_open = true};

static PyObject *load(UNUSED PyObject *self, PyObject *handle) {
    kcache_module *module;
    kcache_instance *instance = NULL;
    struct library_call call;
    if (!read_module(handle, &module))
        return NULL;
    library_call_begin(&call, NULL);
    library_call_end(&call, kcache_load(module, 0, &instance));
    return handle_new(&instance_kind, instance);
}

static PyObject *find_variable(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    const char *name;
    kcache_instance *instance = NULL;
    uint64_t address = 0;
    size_t size = 0;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "Os", &handle, &name) ||
        !(instance = library_call_begin_on(&call, handle, &instance_kind)) ||
        !library_call_end(&call, kcache_get_global(instance, name, &address, &size)))
        return NULL;
    return Py_BuildValue("Kn", (unsigned long long)address, (Py_ssize_t)size);
}

static PyObject *launch(UNUSED PyObject *self, PyObject *args) {
    kcache_launch_config config = KCACHE_LAUNCH_CONFIG_INIT;
    uint32_t *grid = config.grid, *block = config.block;
    PyObject *handle, *packed;
    const char *symbol;
    unsigned shared_bytes;
    unsigned long long stream;
    if (!PyArg_ParseTuple(args, "OsS(III)(III)IK", &handle, &symbol, &packed, grid, grid + 1,
                          grid + 2, block, block + 1, block + 2, &shared_bytes, &stream))
        return NULL;
    config.shared_bytes = shared_bytes;
    config.stream = pointer_to(stream);
    const char *bytes = PyBytes_AsString(packed);
    size_t size = (size_t)PyBytes_Size(packed);

    struct library_call call;
    const kcache_function *function = NULL;
    kcache_instance *instance = library_call_begin_on(&call, handle, &instance_kind);
    if (!instance)
        return NULL;
    kcache_code code = kcache_get_function(instance, symbol, &function);
    if (code == KCACHE_OK)
        code = kcache_launch_packed(function, &config, bytes, size);
    return none_if(library_call_end(&call, code));
}

PyMethodDef instance_functions[] = {
    {"load", load, METH_O, NULL},
    {"instance_find_variable", find_variable, METH_VARARGS, NULL},
    {"instance_launch", launch, METH_VARARGS, NULL},
    {0},
};
