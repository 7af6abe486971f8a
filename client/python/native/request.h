/* Reads a Request of kcache/_request.py into a kcache_request. */
#pragma once

#include "client/python/native/native.h"

/* The request points into the bytes of `tuple`. It starts zeroed, and needs request_free even if
 * this fails. */
bool request_from_tuple(PyObject *tuple, kcache_request *request);
void request_free(kcache_request *request);

/* Converters for PyArg_ParseTuple's "O&". The first gives NULL for None. */
int read_optional_string(PyObject *bytes, void *string);
int read_named_bytes(PyObject *pair, void *link_input);
