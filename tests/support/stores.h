/* Helpers that write a store without a daemon or a compiler, and run SQL against it. */
#pragma once

#include "daemon/store/writes.h"
#include "tests/support/scratch.h"

/* Opens the store in cache/, as a daemon's writer would. It is closed at the end of the test. */
struct store_context *test_store_open(uint64_t max_bytes, uint64_t user_bytes);
void test_store_close(struct store_context *store);

/* The same number and size give the same entry. Its body is a module's, and does not compress. */
struct entry *made_up_entry(uint64_t number, size_t size, uint64_t compile_us);

/* Writes a made_up_entry, requires that this works, and returns its id. */
struct entry_id must_write(struct store_context *store, uid_t user, uint64_t number, size_t size,
                           uint64_t compile_us);

sqlite3 *sql_open(void);
void sql_run(sqlite3 *database, const char *sql);
int64_t sql_number(sqlite3 *database, const char *sql);

/* Adds up the sizes of the files in cache/. */
uint64_t cache_folder_bytes(void);
