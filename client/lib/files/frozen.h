/* The folders that a user has declared never to change, and what one client has seen in them. */
#pragma once

#include "client/lib/base/error.h"
#include "client/lib/files/stamp.h"

struct frozen;

/* `folders` has colons between them. Leaves `*frozen` NULL if there are none. */
kcache_error *frozen_new(const char *folders, struct frozen **frozen);
/* Takes NULL. */
void frozen_free(struct frozen *frozen);

/* Sets `name` to the path made absolute. True if that is in a frozen folder. */
bool frozen_covers(const struct frozen *frozen, struct span workdir, struct span path,
                   struct buffer *name);

bool frozen_recall(struct frozen *frozen, struct span name, struct file_status *file_status);
/* Makes a stamp that could not be trusted hold for this client, and keeps the sighting. */
void frozen_keep(struct frozen *frozen, struct span name, struct file_status *file_status);
