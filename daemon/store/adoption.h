/* Releases before 0.6 kept their store in the home folder even on a network file system. */
#pragma once

#include <stdint.h>

/*
 * Copies the store in `old_folder` to `folder`, if there is one and `folder` has none yet. The old
 * store is only read, and not through SQLite, which would make a WAL beside it. Clients wait
 * meanwhile, so a store that is large or slow to read is left.
 *
 * Returns NULL, or a sentence for the caller to free if `folder` lacks the old store's entries.
 */
char *store_adopt(const char *old_folder, const char *folder, uint64_t max_bytes);
