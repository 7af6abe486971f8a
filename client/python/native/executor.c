#include "client/python/native/executor.h"

#include "client/python/native/client.h"
#include "client/python/native/library_call.h"
#include "client/python/native/module.h"

struct session {
    kcache_gpu *gpu;
    kcache_queue *queue;
};

static void free_session(void *session) {
    kcache_gpu_close(((struct session *)session)->gpu);
    free(session);
}

static const struct handle_kind session_kind = {"executor", free_session, .may_wait = true};

/* Evaluates `expression`, which may use `session`, as a call on `handle`. True if it succeeded. */
#define CALL_ON(handle, expression)                                                                \
    __extension__({                                                                                \
        struct library_call call;                                                                  \
        const struct session *session = library_call_begin_on(&call, handle, &session_kind);       \
        (session) && library_call_end(&call, expression);                                          \
    })

static PyObject *open_session(UNUSED PyObject *self, PyObject *args) {
    kcache_gpu_options options = KCACHE_GPU_OPTIONS_INIT;
    PyObject *handle;
    int is_exclusive;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "Op", &handle, &is_exclusive))
        return NULL;
    options.flags = is_exclusive ? KCACHE_GPU_EXCLUSIVE : 0;
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return PyErr_NoMemory();
    kcache_client *client = library_call_begin_on(&call, handle, &client_kind);
    if (client) {
        kcache_code code = kcache_gpu_open(client, &options, &session->gpu);
        library_call_end(&call, code ? code : kcache_queue_open(session->gpu, &session->queue));
    }
    return handle_new(&session_kind, session);
}

static PyObject *allocate(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    Py_ssize_t size;
    uint64_t address = 0;
    if (!PyArg_ParseTuple(args, "On", &handle, &size) ||
        !CALL_ON(handle, kcache_alloc(session->gpu, (size_t)size, &address)))
        return NULL;
    return PyLong_FromUnsignedLongLong(address);
}

static PyObject *free_buffer(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    unsigned long long address;
    return none_if(PyArg_ParseTuple(args, "OK", &handle, &address) &&
                   CALL_ON(handle, kcache_free(session->gpu, address)));
}

static PyObject *upload(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    unsigned long long to, from, size;
    return none_if(
        PyArg_ParseTuple(args, "OKKK", &handle, &to, &from, &size) &&
        CALL_ON(handle, kcache_queue_upload(session->queue, to, pointer_to(from), size)));
}

static PyObject *download(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    unsigned long long to, from, size;
    return none_if(
        PyArg_ParseTuple(args, "OKKK", &handle, &to, &from, &size) &&
        CALL_ON(handle, kcache_queue_download(session->queue, pointer_to(to), from, size)));
}

static PyObject *zero(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    unsigned long long address, size;
    return none_if(PyArg_ParseTuple(args, "OKK", &handle, &address, &size) &&
                   CALL_ON(handle, kcache_queue_fill(session->queue, address, size, "", 1)));
}

static PyObject *write_variable(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    kcache_module *module;
    const char *name;
    unsigned long long from, size;
    return none_if(
        PyArg_ParseTuple(args, "OO&sKK", &handle, read_module, &module, &name, &from, &size) &&
        CALL_ON(handle, kcache_queue_write_global(session->queue, module, name, 0, pointer_to(from),
                                                  size)));
}

static PyObject *read_variable(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle;
    kcache_module *module;
    const char *name;
    unsigned long long to, size;
    return none_if(
        PyArg_ParseTuple(args, "OO&sKK", &handle, read_module, &module, &name, &to, &size) &&
        CALL_ON(handle,
                kcache_queue_read_global(session->queue, module, name, 0, pointer_to(to), size)));
}

static PyObject *launch(UNUSED PyObject *self, PyObject *args) {
    kcache_launch_options options = KCACHE_LAUNCH_OPTIONS_INIT;
    uint32_t *grid = options.grid, *block = options.block, *cluster = options.cluster;
    PyObject *handle, *packed;
    kcache_module *module;
    const char *symbol;
    unsigned shared_bytes;
    int is_cooperative;
    if (!PyArg_ParseTuple(args, "OO&sS(III)(III)I(III)pI", &handle, read_module, &module, &symbol,
                          &packed, grid, grid + 1, grid + 2, block, block + 1, block + 2,
                          &shared_bytes, cluster, cluster + 1, cluster + 2, &is_cooperative,
                          &options.deadline_ms))
        return NULL;
    options.shared_bytes = shared_bytes;
    options.flags = is_cooperative ? KCACHE_LAUNCH_COOPERATIVE : 0;
    const char *bytes = PyBytes_AsString(packed);
    size_t size = (size_t)PyBytes_Size(packed);
    return none_if(CALL_ON(
        handle, kcache_queue_launch_packed(session->queue, module, symbol, &options, bytes, size)));
}

static PyObject *synchronize(UNUSED PyObject *self, PyObject *handle) {
    return none_if(CALL_ON(handle, kcache_queue_sync(session->queue, 0)));
}

static PyObject *take_output(UNUSED PyObject *self, PyObject *handle) {
    char *text = NULL;
    size_t size = 0;
    (void)CALL_ON(handle, kcache_gpu_take_output(session->gpu, &text, &size));
    return text_taking(text, size);
}

PyMethodDef executor_functions[] = {
    {"executor_open", open_session, METH_VARARGS, NULL},
    {"executor_allocate", allocate, METH_VARARGS, NULL},
    {"executor_free", free_buffer, METH_VARARGS, NULL},
    {"executor_upload", upload, METH_VARARGS, NULL},
    {"executor_download", download, METH_VARARGS, NULL},
    {"executor_zero", zero, METH_VARARGS, NULL},
    {"executor_write_variable", write_variable, METH_VARARGS, NULL},
    {"executor_read_variable", read_variable, METH_VARARGS, NULL},
    {"executor_launch", launch, METH_VARARGS, NULL},
    {"executor_synchronize", synchronize, METH_O, NULL},
    {"executor_take_output", take_output, METH_O, NULL},
    {0},
};
