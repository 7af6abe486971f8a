#include "client/python/native/request.h"

static int read_string(PyObject *bytes, void *string) {
    return PyBytes_AsStringAndSize(bytes, string, NULL) == 0;
}

int read_optional_string(PyObject *bytes, void *string) {
    *(const char **)string = NULL;
    return bytes == Py_None || read_string(bytes, string);
}

static int read_header(PyObject *pair, void *out) {
    kcache_header *header = out;
    return PyArg_ParseTuple(pair, "yy", &header->name, &header->text);
}

int read_named_bytes(PyObject *pair, void *link_input) {
    kcache_link_input *input = link_input;
    PyObject *bytes = NULL;
    if (!PyArg_ParseTuple(pair, "yS", &input->name, &bytes))
        return false;
    input->data = PyBytes_AsString(bytes);
    input->size = (size_t)PyBytes_Size(bytes);
    return true;
}

/* Does nothing if an exception is set. The result needs PyMem_Free in any case. */
static void *read_list(PyObject *tuple, int (*read)(PyObject *, void *), size_t item_size,
                       size_t *count) {
    Py_ssize_t length = PyTuple_Size(tuple);
    if (length <= 0 || PyErr_Occurred())
        return NULL;
    char *items = PyMem_Malloc((size_t)length * item_size);
    if (!items)
        return PyErr_NoMemory();
    while (*count < (size_t)length &&
           read(PyTuple_GetItem(tuple, (Py_ssize_t)*count), items + *count * item_size))
        ++*count;
    return items;
}

bool request_from_tuple(PyObject *tuple, kcache_request *request) {
    PyObject *source, *options, *headers, *kernels, *links, *any_names;
    unsigned long long flags = 0;
    if (!PyArg_ParseTuple(tuple, "OO&O&OOOOOK", &source, read_optional_string, &request->name,
                          read_optional_string, &request->arch, &options, &headers, &kernels,
                          &links, &any_names, &flags))
        return false;
    request->size = sizeof *request;
    request->flags = flags;
    if (source != Py_None && (request->source = PyBytes_AsString(source)))
        request->source_size = (size_t)PyBytes_Size(source);
    request->options = read_list(options, read_string, sizeof(char *), &request->option_count);
    request->headers =
        read_list(headers, read_header, sizeof(kcache_header), &request->header_count);
    request->kernels = read_list(kernels, read_string, sizeof(char *), &request->kernel_count);
    request->links =
        read_list(links, read_named_bytes, sizeof(kcache_link_input), &request->link_count);
    request->any_names =
        read_list(any_names, read_string, sizeof(char *), &request->any_name_count);
    return !PyErr_Occurred();
}

void request_free(kcache_request *request) {
    PyMem_Free((void *)request->options);
    PyMem_Free((void *)request->headers);
    PyMem_Free((void *)request->kernels);
    PyMem_Free((void *)request->links);
    PyMem_Free((void *)request->any_names);
}
