/* Looks up and puts keyed results. */
#pragma once

#include "client/python/native/native.h"

extern PyMethodDef keyed_functions[];
