#include "daemon/store/store_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/file_system.h"
#include "daemon/base/log.h"
#include "daemon/store/generation.h"
#include "daemon/store/schema.h"
#include "util/alloc.h"
#include "util/io.h"

/* The limit keeps a disk that corrupts every store from filling up with them. */
enum { MOST_SET_ASIDE = 8 };
enum { RETRY_PAUSE_US = 1000 * 1000, FOLDER_LOCK_TRIES = 1000 };

/* With a WAL, NORMAL survives any process's death, and a power cut costs only the last few entries.
 * A full secure_delete would write every deleted page through the WAL. */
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
                                .file_fd = -1,
                                .wal_fd = -1,
                                .index_fd = -1};
}

static void disconnect(struct store_file *file, bool may_checkpoint) {
    database_close(&file->database, may_checkpoint);
    fd_close(&file->file_fd);
    fd_close(&file->wal_fd);
    fd_close(&file->index_fd);
}

/* After either file is deleted, old and new connections disagree on what the store holds. */
static bool has_lost_wal_or_index(const struct store_file *file) {
    return file->degraded_reason.size == 0 && file->wal_fd >= 0 && file->index_fd >= 0 &&
           !(file_is_at(file->wal_fd, file->wal_path) &&
             file_is_at(file->index_fd, file->index_path));
}

/* Returns false if the connection is unusable, as it would touch a truncated part of its index. */
static bool repair_index(struct store_file *file) {
    struct stat status;
    if (fstat(file->index_fd, &status) < 0 ||
        !wal_guard_is_truncated(&file->database.guard, (uint64_t)status.st_size))
        return true;
    if (!file_is_at(file->index_fd, file->index_path) ||
        !wal_guard_repair(&file->database.guard, file->index_path, BUSY_TIMEOUT_MS))
        return database_fail(&file->database,
                             "store.db-shm was truncated, and cannot be mended; restart kcached");
    log_line(LOG_WARNING, "%s was truncated, so it is built again", file->index_path);
    return true;
}

void store_file_free(struct store_file *file) {
    /* A deleted WAL can still be checkpointed, unless another WAL has taken its place. */
    bool is_outdated =
        has_lost_wal_or_index(file) &&
        (!file_is_at(file->index_fd, file->index_path) || access(file->wal_path, F_OK) == 0);
    disconnect(file, file->database.handle && file_is_at(file->file_fd, file->path) &&
                         !is_outdated && repair_index(file) &&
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

/* Closing is not enough, because a child that is being spawned has a copy of the descriptor. */
static void unlock_folder(int *folder) {
    flock(*folder, LOCK_UN);
    fd_close(folder);
}

size_t store_file_count_set_aside(const struct store_file *file, uint64_t *bytes) {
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
    if (store_file_count_set_aside(file, &(uint64_t){0}) >= MOST_SET_ASIDE) {
        buffer_printf(&file->database.problem,
                      ", and %d ruined stores lie there already; check the disk, and delete them",
                      MOST_SET_ASIDE);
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

/* SQLite would apply an earlier database's WAL to the new file. */
static void remove_orphaned_wal(const struct store_file *file) {
    unlink(file->wal_path);
    unlink(file->index_path);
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

/* Even to read, SQLite must write the WAL's index, unless it is told that the file is immutable. If
 * the file changes after all, the entries' checksums catch any torn read. */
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
           schema_emulate_current(&file->database, format);
}

/* Falls back to reading if writing is impossible. The caller holds the folder's lock. */
static void connect_store(struct store_file *file) {
    struct database *database = &file->database;
    bool is_open = connect_for_writing(file);
    if (!is_open && database->is_corrupt) {
        disconnect(file, false);
        is_open = set_aside(file) && connect_for_writing(file);
    }
    if (!is_open) {
        disconnect(file, false);
        file->degraded_reason = buffer_take(&database->problem);
        is_open = connect_for_reading(file);
        database->problem.size = 0;
    }
    if (!is_open) {
        disconnect(file, false);
        return;
    }
    /* O_PATH, as closing any other descriptor would drop SQLite's locks. */
    file->file_fd = open(file->path, O_PATH | O_CLOEXEC);
    file->wal_fd = open(file->wal_path, O_PATH | O_CLOEXEC);
    file->index_fd = open(file->index_path, O_PATH | O_CLOEXEC);
}

bool store_file_refresh(struct store_file *file) {
    bool is_open = file->database.handle,
         has_moved = is_open && !file_is_at(file->file_fd, file->path);
    bool is_retry_due = file->degraded_reason.size > 0
                            ? monotonic_us() - file->tried_us > RETRY_PAUSE_US
                            : !is_open;
    if (!has_moved && !is_retry_due && !has_lost_wal_or_index(file))
        return is_open && repair_index(file);

    int result = directory_create(file->database.directory);
    CLEANUP(unlock_folder) int folder = lock_folder(file->database.directory);
    if (has_moved && file_is_at(file->wal_fd, file->wal_path)) {
        remove_orphaned_wal(file);
        generation_advance(file->database.directory);
    }
    bool is_broken = has_lost_wal_or_index(file) && file_is_at(file->file_fd, file->path);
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
        connect_store(file);
    file->tried_us = monotonic_us();
    return file->database.handle;
}

bool store_file_check_writable(struct store_file *file) {
    return file->degraded_reason.size == 0 ||
           database_fail(&file->database, "%s", buffer_text(&file->degraded_reason));
}

bool store_file_recover(struct store_file *file) {
    struct database *database = &file->database;
    if (!database->is_corrupt || file->degraded_reason.size > 0)
        return false;
    CLEANUP(unlock_folder) int folder = lock_folder(database->directory);
    /* Leave the file if it has been replaced already, or if a newer daemon has migrated it. */
    bool is_this_file =
        file_is_at(file->file_fd, file->path) && schema_format(database) <= STORE_FORMAT;
    disconnect(file, false);
    return !is_this_file || set_aside(file);
}

uint64_t store_file_bytes(const struct store_file *file) {
    return file_size(file->path) + file_size(file->wal_path) + file_size(file->index_path);
}
