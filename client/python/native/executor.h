/* A session with the daemon's executor, and its one queue. */
#pragma once

#include "client/python/native/native.h"

extern PyMethodDef executor_functions[];
