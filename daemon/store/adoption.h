/* Releases before 0.6 kept their store in the home folder even on a network file system. */
#pragma once

/* Copies the store in `old_folder` to `folder`, if there is one and `folder` has none yet. The old
 * store is only read, and not through SQLite, which would make a WAL beside it. */
void store_adopt(const char *old_folder, const char *folder);
