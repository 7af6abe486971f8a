/* Reads the capsule that an array's __dlpack__ returns. */
#pragma once

#include "client/python/native/native.h"

extern PyMethodDef dlpack_functions[];
