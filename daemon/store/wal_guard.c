#include "daemon/store/wal_guard.h"

#include <unistd.h>

#include "daemon/base/file_system.h"
#include "util/span.h"

/* From SQLite's description of the WAL-index format, which all of its releases share. */
enum {
    WRITE_LOCK = 0,
    CHECKPOINT_LOCK = 1,
    /* A checkpoint takes this one exclusively while it copies frames. */
    FIRST_READ_LOCK = 3,
    /* A reset takes all of these at once. */
    OTHER_READ_LOCKS = 4,
    OTHER_READ_LOCK_COUNT = 4,
    HEADER_BYTES = 96, /* both copies */
    REGION_BYTES = 32 << 10,
};

enum {
    TAKE = SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE,
    RELEASE = SQLITE_SHM_UNLOCK | SQLITE_SHM_EXCLUSIVE
};

static struct wal_guard *guard_of(const sqlite3_file *file) {
    return CONTAINER_OF(file->pMethods, struct wal_guard, methods);
}

static bool holds(const struct wal_guard *guard, int lock) {
    return guard->held_locks & 1U << lock;
}

static int lock_plainly(struct wal_guard *guard, int first, int count, int flags) {
    int result = guard->original->xShmLock(guard->file, first, count, flags);
    unsigned locks = ((1U << count) - 1) << first;
    if (flags == TAKE && result == SQLITE_OK)
        guard->held_locks |= locks;
    else if (flags == RELEASE)
        guard->held_locks &= ~locks;
    return result;
}

static int lock_for_reset(struct wal_guard *guard, int flags) {
    if (flags == TAKE && !holds(guard, CHECKPOINT_LOCK)) {
        int result = lock_plainly(guard, CHECKPOINT_LOCK, 1, TAKE);
        if (result != SQLITE_OK)
            return result;
        guard->holds_checkpoint_lock_for_reset = true;
    }
    int result = lock_plainly(guard, OTHER_READ_LOCKS, OTHER_READ_LOCK_COUNT, flags);
    if (guard->holds_checkpoint_lock_for_reset && (flags == RELEASE || result != SQLITE_OK)) {
        lock_plainly(guard, CHECKPOINT_LOCK, 1, RELEASE);
        guard->holds_checkpoint_lock_for_reset = false;
    }
    return result;
}

/* SQLite reads SQLITE_BUSY as a reader in its way. A refused checkpoint then copies nothing, and a
 * writer whose reset is refused appends to the WAL. */
static int lock_index(sqlite3_file *file, int first, int count, int flags) {
    struct wal_guard *guard = guard_of(file);
    if (flags == TAKE && first == FIRST_READ_LOCK && holds(guard, CHECKPOINT_LOCK) &&
        !holds(guard, WRITE_LOCK))
        return SQLITE_BUSY;
    if (first == OTHER_READ_LOCKS && count == OTHER_READ_LOCK_COUNT)
        return lock_for_reset(guard, flags);
    return lock_plainly(guard, first, count, flags);
}

static void wipe_header(volatile void *header) {
    for (size_t i = 0; i < HEADER_BYTES; i++)
        ((volatile char *)header)[i] = 0;
}

/* SQLite extends the index only under the write lock. If the first region needs extending, the
 * index is new, or was truncated behind a header that still looks valid and must be wiped. */
static int map_index(sqlite3_file *file, int region, int size, int may_extend,
                     volatile void **memory) {
    struct wal_guard *guard = guard_of(file);
    int result = guard->original->xShmMap(file, region, size, false, memory);
    if (result == SQLITE_OK && !*memory && may_extend) {
        result = guard->original->xShmMap(file, region, size, true, memory);
        if (result == SQLITE_OK && *memory && region == 0)
            wipe_header(*memory);
    }
    uint64_t end = ((uint64_t)region + 1) * (uint64_t)size;
    if (result == SQLITE_OK && *memory && region == 0)
        guard->header = *memory;
    if (result == SQLITE_OK && *memory && end > guard->mapped_bytes)
        guard->mapped_bytes = end;
    return result;
}

void wal_guard_install(struct wal_guard *guard, sqlite3 *connection) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    *guard = (struct wal_guard){0};
    if (!file || !file->pMethods || file->pMethods->iVersion < 2 || !file->pMethods->xShmMap)
        return;
    *guard =
        (struct wal_guard){.methods = *file->pMethods, .original = file->pMethods, .file = file};
    guard->methods.xShmLock = lock_index;
    guard->methods.xShmMap = map_index;
    file->pMethods = &guard->methods;
}

/* The connections of a process share one mapping, and another connection may have mapped more. */
static off_t bytes_mapped_in_process(const struct wal_guard *guard) {
    int regions = 0;
    for (volatile void *memory = NULL; guard->original->xShmMap(guard->file, regions, REGION_BYTES,
                                                                false, &memory) == SQLITE_OK &&
                                       memory;)
        regions++;
    return (off_t)regions * REGION_BYTES;
}

/* What is left of the header is wiped first, or a reader could trust it while the tables behind it
 * are zeros. The file is resized by its path, as closing a descriptor would drop SQLite's locks. */
bool wal_guard_repair(struct wal_guard *guard, const char *index_path, int patience_ms) {
    for (; lock_plainly(guard, WRITE_LOCK, 1, TAKE) != SQLITE_OK; usleep(1000)) {
        if (patience_ms-- <= 0)
            return false;
    }
    uint64_t size = file_size(index_path);
    bool is_repaired = !wal_guard_is_truncated(guard, size); /* another connection was quicker */
    if (!is_repaired && size > 0)
        wipe_header(guard->header);
    is_repaired = is_repaired || truncate(index_path, bytes_mapped_in_process(guard)) == 0;
    lock_plainly(guard, WRITE_LOCK, 1, RELEASE);
    return is_repaired;
}
