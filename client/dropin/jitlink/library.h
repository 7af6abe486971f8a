/* What the drop-in knows of one loaded nvJitLink. */
#pragma once

#include "client/dropin/hooks.h"
#include "util/span.h"

enum { NVJITLINK_SUCCESS = 0 };

/* "Create" for both nvJitLinkCreate and __nvJitLinkCreate_12_0. Empty for any other form. */
struct span function_name(const char *symbol);

/* The real function with that function_name, or NULL. Its versions are all the same code. */
void *library_function(const struct hooked_library *library, struct span name);

/* The library's build ID. The first call also installs the watch. It is empty, after a warning, if
 * nothing that this library does may be cached. */
struct span library_prepare(struct hooked_library *library);

/* True, after a warning, if a variable is set that changes what nvJitLink does. */
bool library_is_steered(void);
