/* kcache nvcc, kcache ptxas and kcache /PATH/TO/nvcc: a launcher for CMake and make. */
#pragma once

#include "client/cli/shared/output.h"

/* Whether the word after "kcache" is a program to launch, and not a command. */
bool names_compiler(const char *word);

/* Replaces this process with kcache-launcher, which the drop-in uses too. */
command_main command_launcher;
