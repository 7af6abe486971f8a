/* The folders that a user has declared never to change, and what one client has seen in them. */
#pragma once

#include "client/lib/error.h"
#include "client/lib/stamp.h"
#include "proto/map.h"

/* Sightings by path. A zeroed one is empty. */
struct sightings {
    struct map by_path;
};

const struct sighting *sightings_find(const struct sightings *sightings, struct span path);
/* Without memory, or past a bound, it is simply not kept. */
void sightings_keep(struct sightings *sightings, struct span path, const struct sighting *sighting);
void sightings_free(struct sightings *sightings);

struct frozen;

/* `folders` has colons between them. Leaves `*frozen` NULL if there are none. */
kcache_error *frozen_new(const char *folders, struct frozen **frozen);
/* Takes NULL. */
void frozen_free(struct frozen *frozen);

/* Sets `name` to the path made absolute. True if that is in a frozen folder. */
bool frozen_covers(const struct frozen *frozen, struct span workdir, struct span path,
                   struct buffer *name);

bool frozen_recall(struct frozen *frozen, struct span name, struct sighting *sighting);
/* Makes a stamp that could not be trusted hold for this client, and keeps the sighting. */
void frozen_keep(struct frozen *frozen, struct span name, struct sighting *sighting);
