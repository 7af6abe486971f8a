#include "client/python/native/module.h"

#include "client/python/native/library_call.h"

static void free_module(void *module) {
    kcache_module_free(module);
}

const struct handle_kind module_kind = {"module", free_module, .may_wait = false};

int read_module(PyObject *handle, void *module) {
    const struct handle *checked = handle_of(handle, &module_kind);
    *(kcache_module **)module = checked ? checked->pointer : NULL;
    return checked != NULL;
}

static PyObject *summary(UNUSED PyObject *self, PyObject *handle) {
    kcache_module *module;
    if (!read_module(handle, &module))
        return NULL;
    return Py_BuildValue("sssd", kcache_module_id(module), kcache_module_arch(module),
                         kcache_origin_name(kcache_module_origin(module)),
                         kcache_module_compile_seconds(module));
}

static PyObject *output(UNUSED PyObject *self, PyObject *args) {
    kcache_module *module;
    int which;
    size_t size = 0;
    if (!PyArg_ParseTuple(args, "O&i", read_module, &module, &which))
        return NULL;
    const char *bytes = kcache_module_output(module, (kcache_output)which, &size);
    return bytes ? PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size) : new_reference(Py_None);
}

static PyObject *have_same_image(UNUSED PyObject *self, PyObject *args) {
    kcache_module *first, *second;
    size_t first_size = 0, second_size = 0;
    if (!PyArg_ParseTuple(args, "O&O&", read_module, &first, read_module, &second))
        return NULL;
    const void *first_image = kcache_module_output(first, KCACHE_OUTPUT_IMAGE, &first_size);
    const void *second_image = kcache_module_output(second, KCACHE_OUTPUT_IMAGE, &second_size);
    return PyBool_FromLong(first_image == second_image ||
                           (first_image && second_image && first_size == second_size &&
                            memcmp(first_image, second_image, first_size) == 0));
}

static PyObject *log_and_explanation(UNUSED PyObject *self, PyObject *handle) {
    kcache_module *module;
    size_t size = 0;
    if (!read_module(handle, &module))
        return NULL;
    const char *log = kcache_module_log(module, &size), *why = kcache_module_explanation(module);
    return Py_BuildValue("NN", text_of(log, size), text_of(why, strlen(why)));
}

static PyObject *list_strings(PyObject *handle,
                              const char *(*string_at)(const kcache_module *, size_t)) {
    kcache_module *module;
    OWNED list = read_module(handle, &module) ? PyList_New(0) : NULL;
    const char *string;
    for (size_t i = 0; list && (string = string_at(module, i)); i++) {
        if (!list_take(list, PyUnicode_DecodeFSDefault(string)))
            return NULL;
    }
    return new_reference(list);
}

static PyObject *options(UNUSED PyObject *self, PyObject *handle) {
    return list_strings(handle, kcache_module_option);
}

static PyObject *headers(UNUSED PyObject *self, PyObject *handle) {
    return list_strings(handle, kcache_module_header);
}

static const char *undefined_at(const kcache_module *module, size_t index) {
    return kcache_module_undefined(module, index, NULL);
}

static PyObject *undefined(UNUSED PyObject *self, PyObject *handle) {
    return list_strings(handle, undefined_at);
}

static PyObject *variables(UNUSED PyObject *self, PyObject *handle) {
    kcache_module *module;
    OWNED list = read_module(handle, &module) ? PyList_New(0) : NULL;
    const char *name, *symbol;
    for (size_t i = 0, size; list && (name = kcache_module_global(module, i, &symbol, &size));
         i++) {
        if (!list_take(list, Py_BuildValue("ssn", name, symbol, (Py_ssize_t)size)))
            return NULL;
    }
    return new_reference(list);
}

static PyObject *lowered_name(UNUSED PyObject *self, PyObject *args) {
    kcache_module *module;
    const char *expression;
    if (!PyArg_ParseTuple(args, "O&s", read_module, &module, &expression))
        return NULL;
    return Py_BuildValue("z", kcache_module_lowered_name(module, expression));
}

static PyObject *kernel_row(const kcache_kernel *kernel) {
    OWNED params = PyList_New(0);
    for (size_t i = 0; params && i < kernel->param_count; i++) {
        const kcache_param *param = &kernel->params[i];
        if (!list_take(params, Py_BuildValue("II", param->offset, param->size)))
            return NULL;
    }
    return Py_BuildValue("sssOIIII", kernel->name, kernel->symbol, kernel->signature, params,
                         kernel->max_threads, kernel->registers, kernel->shared_bytes,
                         kernel->local_bytes);
}

static PyObject *kernels(UNUSED PyObject *self, PyObject *handle) {
    kcache_module *module;
    OWNED list = read_module(handle, &module) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < kcache_module_kernel_count(module); i++) {
        if (!list_take(list, kernel_row(kcache_module_kernel(module, i))))
            return NULL;
    }
    return new_reference(list);
}

static PyObject *find_kernel(UNUSED PyObject *self, PyObject *args) {
    kcache_module *module;
    const char *name;
    const kcache_kernel *kernel = NULL;
    if (!PyArg_ParseTuple(args, "O&s", read_module, &module, &name) ||
        !succeeded(kcache_module_find_kernel(module, name, &kernel)))
        return NULL;
    return kernel_row(kernel);
}

PyMethodDef module_functions[] = {
    {"module_summary", summary, METH_O, NULL},
    {"module_output", output, METH_VARARGS, NULL},
    {"modules_have_same_image", have_same_image, METH_VARARGS, NULL},
    {"module_log_and_explanation", log_and_explanation, METH_O, NULL},
    {"module_options", options, METH_O, NULL},
    {"module_headers", headers, METH_O, NULL},
    {"module_undefined", undefined, METH_O, NULL},
    {"module_variables", variables, METH_O, NULL},
    {"module_lowered_name", lowered_name, METH_VARARGS, NULL},
    {"module_kernels", kernels, METH_O, NULL},
    {"module_find_kernel", find_kernel, METH_VARARGS, NULL},
    {0},
};
