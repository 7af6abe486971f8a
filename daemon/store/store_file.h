/*
 * Keeps a connection open on whichever file is at the store's path. At any time that file may be
 * deleted, replaced or corrupted, and its disk may fill up or turn read-only, and then recover.
 *
 * A corrupt file is set aside: it is renamed to store.db.ruined-TIME, and an empty store takes its
 * place. A store that cannot be opened for writing is degraded: it is read if possible, and opening
 * is retried at most once a second. These calls block.
 */
#pragma once

#include "daemon/store/database.h"

struct store_file {
    struct database database;
    bool may_create;
    char *path, *wal_path, *index_path;
    /* These refer to the files that the connection has open, to detect that a path has changed. */
    int file_fd, wal_fd, index_fd;
    struct buffer degraded_reason; /* empty unless the store is degraded */
    uint64_t tried_us;
    uint64_t obstructed_until_us; /* until then, a write waits only briefly for locks */
};

void store_file_init(struct store_file *file, const char *directory, bool may_create);
void store_file_free(struct store_file *file);

/* Call before each use, to reconnect if need be. Returns false if nothing can be read. */
bool store_file_refresh(struct store_file *file);
/* Fails, with `degraded_reason` as the problem, if the store is degraded. */
bool store_file_check_writable(struct store_file *file);
/* Call after each use. Returns true if the use found corruption, and the file has been moved. */
bool store_file_recover(struct store_file *file);

/* Adds up the sizes of the database, its WAL and the WAL's index. */
uint64_t store_file_bytes(const struct store_file *file);

/* Counts the stores that were set aside in this folder, and adds up their bytes. */
size_t store_file_count_set_aside(const struct store_file *file, uint64_t *bytes);
