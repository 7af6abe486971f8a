/* Reads a module's outputs and tables. */
#pragma once

#include "client/python/native/handle.h"

extern const struct handle_kind module_kind;
extern PyMethodDef module_functions[];

/* A converter for "O&". The package never closes a module, so it lives as long as its handle. */
int read_module(PyObject *handle, void *module);
