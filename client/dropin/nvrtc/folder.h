/*
 * CuPy names each program after a temporary folder that it has already deleted. No header can be
 * found there, so a fixed folder that does not exist either does as well, and makes hits possible.
 */
#pragma once

#include "client/dropin/nvrtc/program.h"

#define FIXED_FOLDER "/kcache-absent-folder"

/* The folder of the program's name, if the fixed one can stand for it. Otherwise it is empty. */
struct span replaceable_folder(const struct program *program);
