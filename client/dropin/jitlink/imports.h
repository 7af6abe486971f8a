/* Changes which function a loaded library reaches when it calls a function of another library. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct import {
    const char *name;
    void *replacement;
};

/* `library` is a handle from dlopen. No other object is affected. False if the library does not
 * import the first of the names, or if an address could not be changed. */
bool imports_replace(void *library, const struct import *imports, size_t count);
