/* A handle is a Python object that owns one object of libkcache. Closing a handle that another
 * thread is using frees the object once that thread's call has ended. */
#pragma once

#include "client/python/native/native.h"

struct handle_kind {
    const char *name; /* for messages */
    void (*free)(void *);
    bool may_wait;        /* so it is freed without the GIL */
    bool is_left_if_open; /* only close() frees it */
};

/* The GIL guards `users` and `is_closed`. */
struct handle {
    PyObject base;
    const struct handle_kind *kind;
    void *pointer;
    unsigned users;
    bool is_closed;
};

bool handle_add_type(PyObject *extension);

/* Owns `pointer`, even on failure. If an exception is set already, it frees that and fails. */
PyObject *handle_new(const struct handle_kind *kind, void *pointer);

/* Raises, and returns NULL, unless `object` is an open handle of this kind. */
struct handle *handle_of(PyObject *object, const struct handle_kind *kind);

void handle_use(struct handle *handle);
void handle_release(struct handle *handle);
