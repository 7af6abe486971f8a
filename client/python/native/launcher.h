/* The base class of kcache.Kernel, whose call is the fast path of a launch. */
#pragma once

#include "client/python/native/native.h"

bool launcher_add_type(PyObject *extension);
