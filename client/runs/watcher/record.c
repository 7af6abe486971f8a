#include "client/runs/watcher/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct {
    bool has_started;
    struct watch_log *log;
    char executable[PATH_MAX];
    enum program program;
    bool has_left_workdir; /* the launcher's, to which the log's relative paths belong */
} self;

/* The functions of libc would come back to the wrappers. */
static struct file_mark mark_at(int folder, const char *path, int flags) {
    struct stat status;
    return syscall(SYS_newfstatat, folder, path, &status, flags) == 0 ? file_mark_of(&status)
                                                                      : (struct file_mark){0};
}

static bool read_link(const char *path, char target[PATH_MAX]) {
    long size = syscall(SYS_readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    target[size > 0 ? size : 0] = '\0';
    return size > 0;
}

char *find_variable(const char *name) {
    size_t length = strlen(name);
    for (char **variable = environ; length > 0 && variable && *variable; variable++) {
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return *variable + length + 1;
    }
    return NULL;
}

static void start(void) {
    const char *path = find_variable(WATCH_LOG_VARIABLE);
    int fd = path ? (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    /* If the launcher has died, its pid in the path may be another process's by now. */
    void *log = mark_at(fd, "", AT_EMPTY_PATH).size == WATCH_LOG_BYTES
                    ? mmap(NULL, WATCH_LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                    : MAP_FAILED;
    close(fd);
    if (log == MAP_FAILED || !read_link("/proc/self/exe", self.executable))
        return;
    self.log = log;
    self.program = program_named(self.executable);
    struct file_mark here = mark_at(AT_FDCWD, ".", 0);
    self.has_left_workdir =
        here.device != self.log->workdir.device || here.inode != self.log->workdir.inode;
}

/* The first call comes from a constructor at the latest, when there is still only one thread. */
struct watch_log *watch_log(void) {
    if (!self.has_started && environ) {
        int error = errno;
        self.has_started = true;
        start();
        errno = error;
    }
    return self.log;
}

enum program watched_program(void) {
    return watch_log() ? self.program : PROGRAM_UNKNOWN;
}

const char *watched_executable(void) {
    return self.executable;
}

void record_new_workdir(void) {
    if (watch_log())
        self.has_left_workdir = true;
}

static void append(struct watch_record fields, const char *folder, const char *text) {
    size_t folder_size = folder ? strlen(folder) + 1 : 0, text_size = strlen(text) + 1;
    size_t size = (sizeof fields + folder_size + text_size + 7) & ~(size_t)7;
    uint64_t offset = atomic_fetch_add(&self.log->used, size);
    if (offset + size > WATCH_LOG_ROOM)
        return;
    struct watch_record *record = (struct watch_record *)(self.log->records + offset);
    *record = fields;
    record->program = self.program;
    if (folder)
        *(char *)mempcpy(record->text, folder, folder_size - 1) = '/';
    memcpy(record->text + folder_size, text, text_size);
    record->size = (uint32_t)size;
}

void record_text(enum watch_event event, const char *text) {
    if (watch_log())
        append((struct watch_record){.event = event}, NULL, text);
}

static void append_path(struct watch_record fields, int folder, const char *path) {
    char link[64] = "/proc/self/cwd", base[PATH_MAX];
    if (path[0] == '/' || (folder == AT_FDCWD && !self.has_left_workdir)) {
        append(fields, NULL, path);
        return;
    }
    if (folder != AT_FDCWD)
        snprintf(link, sizeof link, "/proc/self/fd/%d", folder);
    if (read_link(link, base))
        append(fields, base, path);
    else
        record_text(WATCH_UNREPEATABLE, "it works in a folder that has no path");
}

void record_path(enum watch_event event, int folder, const char *path) {
    if (!watch_log() || !path || !*path)
        return;
    int error = errno;
    append_path((struct watch_record){.event = event, .mark = mark_at(folder, path, 0)}, folder,
                path);
    errno = error;
}

static void hash_if_recent(struct watch_record *fields, int fd) {
    enum { RECENT_S = 2, MOST_BYTES = 1 << 20 }; /* large files are the run's own temporary ones */
    size_t size = fields->mark.size;
    if (!S_ISREG(fields->mark.mode) || size == 0 || size > MOST_BYTES ||
        fields->mark.ctime.tv_sec < time(NULL) - RECENT_S)
        return;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return;
    ssize_t count = pread(fd, copy, size, 0);
    fields->has_hash = true;
    fields->hash = fast_hash_of(span_of(copy, count > 0 ? (size_t)count : 0));
    munmap(copy, size);
}

void record_read(int folder, const char *path, int fd) {
    if (!watch_log() || !path || !*path)
        return;
    int error = errno;
    struct watch_record fields = {.event = WATCH_READ};
    if (fd >= 0) {
        fields.mark = mark_at(fd, "", AT_EMPTY_PATH);
        hash_if_recent(&fields, fd);
    } else if (error == EACCES) {
        fields.mark = mark_at(folder, path, 0);
    } else if (error != ENOENT && error != ENOTDIR && error != ENAMETOOLONG && error != ELOOP &&
               error != ENXIO) { /* ENXIO: a shell has tried /dev/tty, and there is none */
        record_text(WATCH_UNREPEATABLE, "a file could not be opened, for a passing reason");
    }
    append_path(fields, folder, path);
    errno = error;
}
