/* A folder is frozen if the user has promised that it will not change while the client lives. The
 * client examines each path in it once, and remembers the status for all its threads. */
#pragma once

#include "client/lib/base/error.h"
#include "client/lib/files/stamp.h"

struct frozen;

/* `folders` is separated by colons. With no folder, `*frozen` stays NULL, which is safe to free. */
kcache_error *frozen_new(const char *folders, struct frozen **frozen);
void frozen_free(struct frozen *frozen);

/* True if `path` is in a frozen folder. `name` is then its absolute form, for the calls below. */
bool frozen_covers(const struct frozen *frozen, struct span workdir, struct span path,
                   struct buffer *name);

bool frozen_find_status(struct frozen *frozen, struct span name, struct file_status *status);
/* Remembers the status, if there is room. A stamp that could not be trusted is first given this
 * client's own scope, within which the user's promise makes it trustworthy. */
void frozen_remember(struct frozen *frozen, struct span name, struct file_status *status);
