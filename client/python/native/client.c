#include "client/python/native/client.h"

#include "client/python/native/library_call.h"
#include "client/python/native/module.h"
#include "client/python/native/request.h"

static void free_client(void *client) {
    kcache_disconnect(client);
}

const struct handle_kind client_kind = {"client", free_client, .may_wait = true};

static PyObject *connect_client(UNUSED PyObject *self, PyObject *args) {
    kcache_connect_options options = KCACHE_CONNECT_OPTIONS_INIT;
    kcache_client *client = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "O&IIO&", read_optional_string, &options.socket_path,
                          &options.timeout_ms, &options.flags, read_optional_string,
                          &options.frozen_folders))
        return NULL;
    library_call_begin(&call, NULL);
    library_call_end(&call, kcache_connect(&options, &client));
    return handle_new(&client_kind, client);
}

static PyObject *status(UNUSED PyObject *self, PyObject *handle) {
    struct library_call call;
    char *json = NULL;
    kcache_client *client = library_call_begin_on(&call, handle, &client_kind);
    if (client)
        library_call_end(&call, kcache_status(client, &json));
    return text_taking(json, json ? strlen(json) : 0);
}

static PyObject *users_of(const kcache_entry *entry) {
    OWNED users = PyList_New(0);
    for (size_t i = 0; users && i < entry->user_count; i++) {
        if (!list_take(users, PyLong_FromUnsignedLong(entry->users[i])))
            return NULL;
    }
    return new_reference(users);
}

/* The fields of a kcache.Entry. */
static PyObject *entry_row(const kcache_entry *entry) {
    return Py_BuildValue(
        "ssNNNnKKddddNNN", entry->id, entry->kind, text_of(entry->name, strlen(entry->name)),
        text_of(entry->arch, strlen(entry->arch)), text_of(entry->kernel, strlen(entry->kernel)),
        (Py_ssize_t)entry->kernel_count, (unsigned long long)entry->bytes,
        (unsigned long long)entry->hits, entry->compile_seconds, entry->saved_seconds,
        entry->created, entry->used, PyBool_FromLong(entry->is_pinned),
        PyBool_FromLong(entry->is_error), users_of(entry));
}

static PyObject *entry_rows(const kcache_listing *listing) {
    OWNED rows = PyList_New(0);
    for (size_t i = 0; rows && i < kcache_listing_count(listing); i++) {
        if (!list_take(rows, entry_row(kcache_listing_entry(listing, i))))
            return NULL;
    }
    return new_reference(rows);
}

static PyObject *list_entries(UNUSED PyObject *self, PyObject *args) {
    kcache_list_options options = KCACHE_LIST_OPTIONS_INIT;
    PyObject *handle;
    Py_ssize_t limit;
    kcache_client *client = NULL;
    kcache_listing *listing = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "OO&n", &handle, read_optional_string, &options.name, &limit) ||
        !(client = library_call_begin_on(&call, handle, &client_kind)))
        return NULL;
    options.limit = (size_t)limit;
    PyObject *rows = library_call_end(&call, kcache_list(client, &options, &listing))
                         ? entry_rows(listing)
                         : NULL;
    kcache_listing_free(listing);
    return rows;
}

static PyObject *compile(UNUSED PyObject *self, PyObject *args) {
    __attribute__((cleanup(request_free))) kcache_request request = {0};
    PyObject *handle, *tuple;
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    struct library_call call;
    if (PyArg_ParseTuple(args, "OO", &handle, &tuple) && request_from_tuple(tuple, &request) &&
        (client = library_call_begin_on(&call, handle, &client_kind)))
        library_call_end(&call, kcache_compile(client, &request, &module));
    return handle_new(&module_kind, module);
}

struct batch {
    size_t count;
    kcache_request *requests;
    kcache_module **modules;
    kcache_error **errors;
};

static void batch_free(struct batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        request_free(&batch->requests[i]);
        kcache_module_free(batch->modules[i]);
        kcache_error_free(batch->errors[i]);
    }
    free(batch->requests);
    free(batch->modules);
    free(batch->errors);
}

static bool batch_read(struct batch *batch, PyObject *tuples) {
    size_t count = (size_t)PyTuple_Size(tuples);
    batch->requests = calloc(count + 1, sizeof(kcache_request));
    batch->modules = calloc(count + 1, sizeof(kcache_module *));
    batch->errors = calloc(count + 1, sizeof(kcache_error *));
    if (!batch->requests || !batch->modules || !batch->errors)
        return PyErr_NoMemory();
    batch->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!request_from_tuple(PyTuple_GetItem(tuples, (Py_ssize_t)i), &batch->requests[i]))
            return false;
    }
    return true;
}

static PyObject *batch_take_outcomes(struct batch *batch) {
    OWNED outcomes = PyList_New(0);
    for (size_t i = 0; outcomes && i < batch->count; i++) {
        kcache_module *module = batch->modules[i];
        batch->modules[i] = NULL;
        if (!list_take(outcomes,
                       module ? handle_new(&module_kind, module) : exception_for(batch->errors[i])))
            return NULL;
    }
    return new_reference(outcomes);
}

static PyObject *compile_many(UNUSED PyObject *self, PyObject *args) {
    __attribute__((cleanup(batch_free))) struct batch batch = {0};
    PyObject *handle, *tuples;
    kcache_client *client = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "OO!", &handle, &PyTuple_Type, &tuples) ||
        !batch_read(&batch, tuples) ||
        !(client = library_call_begin_on(&call, handle, &client_kind)))
        return NULL;
    kcache_code code =
        kcache_compile_many(client, batch.requests, batch.count, batch.modules, batch.errors);
    bool has_outcomes = true;
    for (size_t i = 0; i < batch.count; i++)
        has_outcomes &= batch.modules[i] || batch.errors[i];
    return library_call_end(&call, has_outcomes ? KCACHE_OK : code) ? batch_take_outcomes(&batch)
                                                                    : NULL;
}

static PyObject *open_module(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    const char *id;
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    struct library_call call;
    if (PyArg_ParseTuple(args, "Os", &handle, &id) &&
        (client = library_call_begin_on(&call, handle, &client_kind)))
        library_call_end(&call, kcache_open(client, id, &module));
    return handle_new(&module_kind, module);
}

static PyObject *import_image(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    kcache_link_input image;
    kcache_client *client = NULL;
    kcache_module *module = NULL;
    struct library_call call;
    if (PyArg_ParseTuple(args, "OO&", &handle, read_named_bytes, &image) &&
        (client = library_call_begin_on(&call, handle, &client_kind)))
        library_call_end(&call, kcache_import(client, &image, &module));
    return handle_new(&module_kind, module);
}

PyMethodDef client_functions[] = {
    {"connect", connect_client, METH_VARARGS, NULL},
    {"status", status, METH_O, NULL},
    {"list_entries", list_entries, METH_VARARGS, NULL},
    {"compile", compile, METH_VARARGS, NULL},
    {"compile_many", compile_many, METH_VARARGS, NULL},
    {"open_module", open_module, METH_VARARGS, NULL},
    {"import_image", import_image, METH_VARARGS, NULL},
    {0},
};
