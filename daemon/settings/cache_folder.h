/*
 * Chooses the cache folder of a daemon that was given none. That is in the user's home folder,
 * unless other machines see the home folder too: SQLite's WAL has its index in shared memory, so
 * daemons on two machines would ruin one store. Each machine then has a local folder.
 */
#pragma once

#include <stdbool.h>

struct cache_folder {
    char *path;
    /* These are set only for a local folder that replaces the usual one. */
    char *shared_path; /* the usual folder */
    bool is_in_memory; /* the local folder is on tmpfs */
};

struct cache_folder cache_folder_choose(void);

/* Keeps systemd-tmpfiles from removing a local folder, after which another user could make it again
 * and supply the store. Returns a descriptor to keep open, or -1. */
int cache_folder_hold(const struct cache_folder *folder);

void cache_folder_free(struct cache_folder *folder);
