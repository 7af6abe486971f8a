/*
 * A negative cache: the paths that a worker can tell to be absent without asking the daemon. NVRTC
 * tries each header in each -I folder, which makes very many paths, and a question to the daemon
 * costs ten times what a failed open does.
 *
 * Once a folder is known to be absent, so is every path beneath it. A compile that has missed very
 * often also fetches listings (proto/listing.h) of the folders in which it goes on missing. Other
 * compiles fetch no listing, so their cache entries depend on no name that they have not tried.
 */
#pragma once

#include "proto/worker.h"
#include "util/map.h"

/* Finds out about one path. `file->contents` need only last until the next call. */
typedef void (*file_source)(const char *path, struct probed_message *file);

/* A zeroed struct is an empty cache. */
struct absent_paths {
    struct map folders; /* by path, with its final slash */
    size_t misses, finds;
    bool uses_listings;
    struct buffer scratch;
};

void absent_paths_free(struct absent_paths *absent);

/* Returns true only if the path is certainly absent. */
bool absent_paths_rule_out(struct absent_paths *absent, struct span path);

/* Records the answer about a path. After FILE_ABSENT, this may ask `source` for a listing. */
void absent_paths_learn(struct absent_paths *absent, struct span path,
                        const struct probed_message *file, file_source source);
