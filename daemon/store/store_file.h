/*
 * Keeps a connection on whatever file is the store now. That may be deleted, replaced or ruined at
 * any time, and its disk may fill or turn read-only and recover. These calls block.
 */
#pragma once

#include "daemon/store/database.h"

struct store_file {
    struct database database;
    bool may_create;
    char *path, *wal_path, *index_path;
    /* These tell whether the paths still lead to what the connection has. */
    int pinned_file, pinned_wal, pinned_index;
    struct buffer degraded_reason; /* why it is closed, or open only for reading */
    uint64_t tried_us;
    uint64_t obstructed_until_us; /* a little after a write could not begin */
};

void store_file_init(struct store_file *file, const char *directory, bool may_create);
void store_file_free(struct store_file *file);

/* Call before each use. False if there is nothing to read. */
bool store_file_refresh(struct store_file *file);

/* Call after each use. True if that showed the file to be ruined, and it was set aside. */
bool store_file_recover(struct store_file *file);

/* Of the database, its WAL and the WAL's index. */
uint64_t store_file_bytes(const struct store_file *file);

/* Counts the ruined stores that were set aside in this folder, and adds up their bytes. */
size_t store_file_ruins(const struct store_file *file, uint64_t *bytes);
