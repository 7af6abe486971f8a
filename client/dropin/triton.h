/* Starts kcache's cache manager (kcache_triton/) in a Python process that loads Triton. */
#pragma once

#include <stdbool.h>

/* Call it with the name of each shared object that is loaded. It may be under the loader's lock. */
void triton_notice_object(const char *name);

/* Call it afterwards, outside dl_iterate_phdr. */
void triton_start_if_noticed(void);

/* True if this process was started by a compile of Triton's whose whole result will be stored.
 * Caching its ptxas as well would store and count the kernel twice. */
bool triton_parent_holds_lease(void);
