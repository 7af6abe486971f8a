#include "daemon/store/store_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/alloc.h"
#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "daemon/store/generation.h"
#include "daemon/store/schema.h"
#include "util/io.h"

/* A disk that ruins every store must not be filled with them. */
enum { MOST_RUINS = 8 };
enum { RETRY_PAUSE_US = 1000 * 1000, FOLDER_LOCK_TRIES = 1000 };

/* In WAL mode NORMAL survives any process's death; a power cut costs the last few entries. Zeroing
 * all that is deleted would put all of it through the WAL. */
static const char configure[] = "PRAGMA synchronous = NORMAL;"
                                "PRAGMA foreign_keys = ON;"
                                "PRAGMA secure_delete = FAST;"
                                "PRAGMA journal_size_limit = 8388608;"
                                "PRAGMA cache_size = -1024;";

void store_file_init(struct store_file *file, const char *directory, bool may_create) {
    *file = (struct store_file){.database.directory = directory,
                                .may_create = may_create,
                                .path = must_format("%s/store.db", directory),
                                .wal_path = must_format("%s/store.db-wal", directory),
                                .index_path = must_format("%s/store.db-shm", directory),
                                .pinned_file = -1,
                                .pinned_wal = -1,
                                .pinned_index = -1};
}

static void disconnect(struct store_file *file, bool tidies) {
    database_close(&file->database, tidies);
    fd_close(&file->pinned_file);
    fd_close(&file->pinned_wal);
    fd_close(&file->pinned_index);
}

/* The connections that still have them no longer agree with any new one. */
static bool has_lost_wal_or_index(const struct store_file *file) {
    return file->degraded_reason.size == 0 && file->pinned_wal >= 0 && file->pinned_index >= 0 &&
           !(file_is_at(file->pinned_wal, file->wal_path) &&
             file_is_at(file->pinned_index, file->index_path));
}

/* False if the connection must not be used, as it would touch a part of its index that is gone. */
static bool mend_index(struct store_file *file) {
    struct stat status;
    if (fstat(file->pinned_index, &status) < 0 ||
        !wal_guard_is_truncated(&file->database.guard, (uint64_t)status.st_size))
        return true;
    if (!file_is_at(file->pinned_index, file->index_path) ||
        !wal_guard_mend(&file->database.guard, file->index_path, BUSY_TIMEOUT_MS))
        return database_fail(&file->database,
                             "store.db-shm was truncated, and cannot be mended; restart kcached");
    log_line(LOG_WARNING, "%s was truncated, so it is built again", file->index_path);
    return true;
}

void store_file_free(struct store_file *file) {
    /* A WAL that was deleted can still be played in, unless another has taken its place. */
    bool is_outdated =
        has_lost_wal_or_index(file) &&
        (!file_is_at(file->pinned_index, file->index_path) || access(file->wal_path, F_OK) == 0);
    disconnect(file, file->database.handle && file_is_at(file->pinned_file, file->path) &&
                         !is_outdated && mend_index(file) &&
                         schema_format(&file->database) == STORE_FORMAT);
    buffer_free(&file->database.problem);
    buffer_free(&file->degraded_reason);
    free(file->path);
    free(file->wal_path);
    free(file->index_path);
}

/* Daemons that start together must not create, migrate or set aside one file twice. */
static int lock_folder(const char *directory) {
    int folder = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0;
         i < FOLDER_LOCK_TRIES && flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        usleep(BUSY_TIMEOUT_MS * 1000 / FOLDER_LOCK_TRIES);
    return folder;
}

/* A child that is being spawned has a copy of the descriptor, so closing it would not do. */
static void unlock_folder(int *folder) {
    flock(*folder, LOCK_UN);
    fd_close(folder);
}

size_t store_file_ruins(const struct store_file *file, uint64_t *bytes) {
    DIR *folder = opendir(file->database.directory);
    size_t count = 0;
    *bytes = 0;
    if (!folder)
        return 0;
    for (const struct dirent *item; (item = readdir(folder));) {
        struct span name = span_text(item->d_name);
        if (!span_strip(&name, "store.db.ruined-"))
            continue;
        char *path = must_format("%s/%s", file->database.directory, item->d_name);
        *bytes += file_size(path);
        count += !span_contains(name, "-");
        free(path);
    }
    closedir(folder);
    return count;
}

static bool set_aside(struct store_file *file) {
    static const char *const suffixes[] = {"-wal", "-shm", ""};
    SCOPED_BUFFER(aside);
    if (store_file_ruins(file, &(uint64_t){0}) >= MOST_RUINS) {
        buffer_printf(&file->database.problem,
                      ", and %d ruined stores lie there already; check the disk, and delete them",
                      MOST_RUINS);
        return false;
    }
    for (long long now = time(NULL); aside.size == 0 || access(buffer_text(&aside), F_OK) == 0;
         now++) {
        aside.size = 0;
        buffer_printf(&aside, "%s.ruined-%lld", file->path, now);
    }
    bool is_moved = false;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *from = must_format("%s%s", file->path, suffixes[i]);
        char *to = must_format("%s%s", buffer_text(&aside), suffixes[i]);
        is_moved = rename(from, to) == 0;
        free(from);
        free(to);
    }
    if (is_moved)
        log_line(LOG_ERR, "the store was ruined (%s); it is set aside as %s",
                 buffer_text(&file->database.problem), buffer_text(&aside));
    return is_moved;
}

/* A WAL that belongs to another file would be played into this one. */
static void remove_orphaned_wal(const struct store_file *file) {
    unlink(file->wal_path);
    unlink(file->index_path);
}

/* O_PATH, as closing any other descriptor would drop SQLite's locks. */
static void pin(struct store_file *file) {
    file->pinned_file = open(file->path, O_PATH | O_CLOEXEC);
    file->pinned_wal = open(file->wal_path, O_PATH | O_CLOEXEC);
    file->pinned_index = open(file->index_path, O_PATH | O_CLOEXEC);
}

static bool connect_for_writing(struct store_file *file) {
    struct database *database = &file->database;
    bool is_new = access(file->path, F_OK) < 0 && errno == ENOENT;
    database->problem.size = 0;
    if (is_new && !file->may_create)
        return database_fail(
            database, "there is no room even for its tables; raise --max-size to 256K or more");
    if (is_new) {
        remove_orphaned_wal(file);
        generation_advance(database->directory);
    }
    return database_connect(database, file->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE) &&
           schema_bring_up_to_date(database) && database_execute(database, configure) &&
           database_check_writable(database);
}

/* Even to read, SQLite must write the WAL's index, unless it is told that the file cannot change.
 * Should it change after all, the entries' checksums tell. */
static bool connect_for_reading(struct store_file *file) {
    SCOPED_BUFFER(uri);
    buffer_append_text(&uri, "file:");
    for (const char *at = file->path; *at; at++)
        buffer_printf(&uri, "%%%02x", (unsigned char)*at);
    buffer_append_text(&uri, file_size(file->wal_path) > 0 ? "" : "?immutable=1");
    if (!database_connect(&file->database, buffer_text(&uri),
                          SQLITE_OPEN_READONLY | SQLITE_OPEN_URI))
        return false;
    int64_t format = schema_format(&file->database);
    return format > 0 && format <= STORE_FORMAT &&
           database_execute(&file->database, "PRAGMA temp_store = MEMORY") &&
           schema_disguise(&file->database, format);
}

/* The folder is locked. */
static void connect_somehow(struct store_file *file) {
    struct database *database = &file->database;
    bool is_open = connect_for_writing(file);
    if (!is_open && database->is_ruined) {
        disconnect(file, false);
        is_open = set_aside(file) && connect_for_writing(file);
    }
    if (!is_open) {
        disconnect(file, false);
        file->degraded_reason = buffer_take(&database->problem);
        is_open = connect_for_reading(file);
        database->problem.size = 0;
    }
    if (is_open)
        pin(file);
    else
        disconnect(file, false);
}

bool store_file_refresh(struct store_file *file) {
    bool is_open = file->database.handle,
         has_moved = is_open && !file_is_at(file->pinned_file, file->path);
    bool is_retry_due = file->degraded_reason.size > 0
                            ? monotonic_us() - file->tried_us > RETRY_PAUSE_US
                            : !is_open;
    if (!has_moved && !is_retry_due && !has_lost_wal_or_index(file))
        return is_open && mend_index(file);

    int result = directory_create(file->database.directory);
    CLEANUP(unlock_folder) int folder = lock_folder(file->database.directory);
    if (has_moved && file_is_at(file->pinned_wal, file->wal_path)) {
        remove_orphaned_wal(file);
        generation_advance(file->database.directory);
    }
    bool is_broken = has_lost_wal_or_index(file) && file_is_at(file->pinned_file, file->path);
    disconnect(file, false);
    if (is_broken) {
        database_fail(&file->database, "its -wal or -shm file was deleted");
        set_aside(file);
    }
    buffer_free(&file->degraded_reason);
    if (result < 0)
        buffer_printf(&file->degraded_reason, "its folder cannot be made (%s); " ADVICE_CACHE_DIR,
                      strerror(-result));
    else
        connect_somehow(file);
    file->tried_us = monotonic_us();
    return file->database.handle;
}

bool store_file_recover(struct store_file *file) {
    struct database *database = &file->database;
    if (!database->is_ruined || file->degraded_reason.size > 0)
        return false;
    CLEANUP(unlock_folder) int folder = lock_folder(database->directory);
    /* Another connection may have seen it first, or a newer daemon have changed the tables. */
    bool is_this_file =
        file_is_at(file->pinned_file, file->path) && schema_format(database) <= STORE_FORMAT;
    disconnect(file, false);
    return !is_this_file || set_aside(file);
}

uint64_t store_file_bytes(const struct store_file *file) {
    return file_size(file->path) + file_size(file->wal_path) + file_size(file->index_path);
}
