#include "client/python/native/library_call.h"

/* The library calls this while it waits. Only the main thread has handlers to run. */
static int run_signal_handlers(void *context) {
    struct library_call *call = context;
    PyEval_RestoreThread(call->thread);
    call->is_interrupted = call->is_interrupted || PyErr_CheckSignals() < 0;
    PyEval_SaveThread();
    return call->is_interrupted;
}

void library_call_begin(struct library_call *call, struct handle *handle) {
    if (handle)
        handle_use(handle);
    *call = (struct library_call){handle, PyEval_SaveThread(), false};
    kcache_set_interrupt_check(run_signal_handlers, call);
}

void *library_call_begin_on(struct library_call *call, PyObject *object,
                            const struct handle_kind *kind) {
    struct handle *handle = handle_of(object, kind);
    if (!handle)
        return NULL;
    library_call_begin(call, handle);
    return handle->pointer;
}

bool library_call_end(struct library_call *call, kcache_code code) {
    kcache_set_interrupt_check(NULL, NULL);
    PyEval_RestoreThread(call->thread);
    bool has_succeeded = !call->is_interrupted && succeeded(code);
    if (call->handle)
        handle_release(call->handle);
    return has_succeeded;
}

bool succeeded(kcache_code code) {
    if (code == KCACHE_OK)
        return true;
    OWNED exception = exception_for(kcache_last_error());
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    return false;
}

/* The error is copied first, since Python code may call the library and so replace the error. */
PyObject *exception_for(const kcache_error *error) {
    const char *code = kcache_code_name(error->code);
    OWNED message = text_of(error->message, strlen(error->message));
    OWNED log = message ? text_of(error->log, error->log_size) : NULL;
    OWNED errors = log ? PyImport_ImportModule("kcache._errors") : NULL;
    return errors ? PyObject_CallMethod(errors, "error_for", "sOO", code, message, log) : NULL;
}

PyObject *text_of(const char *bytes, size_t size) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "replace");
}

PyObject *text_taking(char *bytes, size_t size) {
    PyObject *text = PyErr_Occurred() ? NULL : text_of(bytes, size);
    free(bytes);
    return text;
}
