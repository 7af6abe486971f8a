/* The executor's sandbox. The driver parses images that anyone may have made. */
#pragma once

#include <stdbool.h>

/*
 * From here on no thread can open a file, start a program, make a socket, or signal or inspect
 * another process. The GPU's device files are opened through the daemon.
 */
bool confine(void);
