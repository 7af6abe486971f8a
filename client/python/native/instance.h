/* Loads modules into the current CUDA context, and launches their kernels there. */
#pragma once

#include "client/python/native/handle.h"

extern const struct handle_kind instance_kind;
extern PyMethodDef instance_functions[];
