/* Connects to a daemon, and asks it for modules and for its state. */
#pragma once

#include "client/python/native/handle.h"

extern const struct handle_kind client_kind;
extern PyMethodDef client_functions[];
