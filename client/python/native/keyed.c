#include "client/python/native/keyed.h"

#include "client/python/native/client.h"
#include "client/python/native/library_call.h"

static void free_lease(void *lease) {
    kcache_lease_free(lease);
}

static const struct handle_kind lease_kind = {"lease", free_lease, .may_wait = true};

static PyObject *blobs_of(const kcache_result *result) {
    OWNED blobs = PyList_New(0);
    const kcache_blob *blob;
    for (size_t i = 0; blobs && (blob = kcache_result_blob(result, i)); i++) {
        if (!list_take(blobs, PyBytes_FromStringAndSize(blob->data, (Py_ssize_t)blob->size)))
            return NULL;
    }
    return new_reference(blobs);
}

static PyObject *look_up(UNUSED PyObject *self, PyObject *args) {
    kcache_key key = KCACHE_KEY_INIT;
    PyObject *handle, *bytes;
    kcache_result *result = NULL;
    kcache_lease *lease = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "OSzz", &handle, &bytes, &key.name, &key.arch))
        return NULL;
    key.bytes = PyBytes_AsString(bytes);
    key.byte_count = (size_t)PyBytes_Size(bytes);
    kcache_client *client = library_call_begin_on(&call, handle, &client_kind);
    bool has_answer =
        client && library_call_end(&call, kcache_lookup(client, &key, &result, &lease));
    PyObject *answer = has_answer && result ? blobs_of(result) : handle_new(&lease_kind, lease);
    kcache_result_free(result);
    return answer;
}

static bool read_blobs(PyObject *pairs, kcache_blob *blobs) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        PyObject *bytes;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sS", &blobs[i].name, &bytes))
            return false;
        blobs[i].data = PyBytes_AsString(bytes);
        blobs[i].size = (size_t)PyBytes_Size(bytes);
    }
    return true;
}

static PyObject *put(UNUSED PyObject *self, PyObject *args) {
    PyObject *handle, *pairs;
    kcache_lease *lease = NULL;
    struct library_call call;
    if (!PyArg_ParseTuple(args, "OO!", &handle, &PyTuple_Type, &pairs))
        return NULL;
    size_t count = (size_t)PyTuple_Size(pairs);
    kcache_blob *blobs = calloc(count + 1, sizeof *blobs);
    if (!blobs)
        return PyErr_NoMemory();
    bool is_stored = read_blobs(pairs, blobs) &&
                     (lease = library_call_begin_on(&call, handle, &lease_kind)) &&
                     library_call_end(&call, kcache_put(lease, blobs, count));
    free(blobs);
    return none_if(is_stored);
}

PyMethodDef keyed_functions[] = {
    {"look_up", look_up, METH_VARARGS, NULL},
    {"put", put, METH_VARARGS, NULL},
    {0},
};
