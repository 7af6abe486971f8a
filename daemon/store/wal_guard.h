/*
 * SQLite commits by appending pages (frames) to a write-ahead log, the WAL, and finds them through
 * an index, store.db-shm. A guard intercepts one connection's use of that index, for two hazards.
 *
 * A race. A *checkpoint* copies the WAL's frames into the database, and a writer that finds them
 * all copied *resets* the WAL, to write from its start again. Up to SQLite 3.51.2, a checkpoint
 * that starts during a reset can mark the new frames as copied, and they are then lost. SQLite
 * leaves that open because a checkpoint need not hold the write lock, and a reset does not hold the
 * checkpoint lock. A guarded connection copies frames, or resets, only with both. So it is safe
 * even beside a connection that has no guard, such as an older daemon's.
 *
 * Truncation. The index is mapped into memory, and touching what was cut off raises SIGBUS. SQLite
 * builds the index again from the WAL if its header is invalid, so the repair restores the
 * file's length and wipes the header.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

struct wal_guard {
    sqlite3_io_methods methods; /* the file's own, with two replaced */
    const sqlite3_io_methods *original;
    sqlite3_file *file;
    unsigned held_locks; /* a bit for each exclusive lock that SQLite has taken */
    bool holds_checkpoint_lock_for_reset;
    uint64_t mapped_bytes;
    volatile void *header; /* NULL until the index is mapped */
};

/* Call before the first statement. The guard must not move until the connection is closed. */
void wal_guard_install(struct wal_guard *guard, sqlite3 *connection);

/* Call between transactions, with the index's present size. */
static inline bool wal_guard_is_truncated(const struct wal_guard *guard, uint64_t index_bytes) {
    return index_bytes < guard->mapped_bytes;
}

/* Waits up to `patience_ms` for the write lock. Returns false if the index is still unsafe. */
bool wal_guard_repair(struct wal_guard *guard, const char *index_path, int patience_ms);
