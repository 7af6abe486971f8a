/* A store written without a daemon or a compiler, and SQL run against one. */
#pragma once

#include "daemon/store/writes.h"
#include "tests/support/scratch.h"

/* In cache/, as a daemon's writer would have it. */
struct store_context *room_open(uint64_t max_bytes, uint64_t user_bytes);
void room_close(struct store_context *room);

/* The same number and size give the same entry. Its body is a module's, and does not compress. */
struct entry *made_up_entry(uint64_t number, size_t size, uint64_t compile_us);

/* Writes that entry, and requires that this works. Returns its id. */
struct entry_id must_write(struct store_context *room, uid_t user, uint64_t number, size_t size,
                           uint64_t compile_us);

sqlite3 *sql_open(void);
void sql_run(sqlite3 *database, const char *sql);
int64_t sql_number(sqlite3 *database, const char *sql);

/* Of every file in cache/. */
uint64_t cache_folder_bytes(void);
