/* A call into libkcache. It runs without the GIL, lets Python's signal handlers run while it waits,
 * and turns a failure into an exception. */
#pragma once

#include "client/python/native/handle.h"

struct library_call {
    struct handle *handle; /* may be NULL */
    PyThreadState *thread;
    bool is_interrupted; /* a signal handler has raised */
};

/* Until library_call_end, the caller must not touch a Python object, and `handle` is not freed. */
void library_call_begin(struct library_call *call, struct handle *handle);

/* Begins a call on a handle, and returns its object. Raises, and returns NULL, as handle_of does.
 */
void *library_call_begin_on(struct library_call *call, PyObject *object,
                            const struct handle_kind *kind);

/* Returns false, with an exception set, if `code` is an error or a signal handler has raised. */
bool library_call_end(struct library_call *call, kcache_code code);

/* Raises the thread's last error unless `code` is KCACHE_OK. */
bool succeeded(kcache_code code);

/* A kcache.Error, which is not raised. */
PyObject *exception_for(const kcache_error *error);

/* Bytes that are not UTF-8 become U+FFFD. */
PyObject *text_of(const char *bytes, size_t size);

/* Frees `bytes`, which may be NULL if an exception is set. */
PyObject *text_taking(char *bytes, size_t size);
