#include "client/runs/launcher/process_tree.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/io.h"

enum { LONGEST_FILE = 64 << 10 };

struct process {
    pid_t parent; /* 0 if the process is gone */
    uint64_t resident_bytes;
};

static struct process read_process(pid_t pid) {
    enum { PARENT_FIELD = 4, RESIDENT_PAGES_FIELD = 24 }; /* see proc_pid_stat(5) */
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(text);
    struct process process = {0};
    buffer_printf(&path, "/proc/%d/stat", pid);
    file_read(must_string(&path).data, LONGEST_FILE, &text);
    struct span rest = span_text(strrchr(must_string(&text).data, ')')); /* ends the second field */
    for (int field = 2; rest.size > 0 && field <= RESIDENT_PAGES_FIELD; field++) {
        uint64_t number = strtoull(span_cut(&rest, ' ').data, NULL, 10);
        if (field == PARENT_FIELD)
            process.parent = (pid_t)number;
        if (field == RESIDENT_PAGES_FIELD)
            process.resident_bytes = number * (uint64_t)getpagesize();
    }
    return process;
}

/* A pid in the log may have gone to another process since. */
static bool is_descendant(struct process process) {
    while (process.parent > 1 && process.parent != getpid())
        process = read_process(process.parent);
    return process.parent == getpid();
}

/* The log lacks a process that has only forked, but such a one is a shell, and small. */
uint64_t resident_bytes(const struct watch_log *log) {
    uint64_t bytes = 0;
    size_t count = log->pid_count < WATCHED_PIDS ? log->pid_count : WATCHED_PIDS;
    for (size_t i = 0; i < count; i++) {
        pid_t pid = log->pids[i];
        bool is_new = pid > 0 && (i == 0 || pid != log->pids[i - 1]); /* an exec keeps the pid */
        struct process process = is_new ? read_process(pid) : (struct process){0};
        bytes += is_descendant(process) ? process.resident_bytes : 0;
    }
    return bytes;
}

void kill_descendants(void) {
    DIR *processes = opendir("/proc");
    for (const struct dirent *item; processes && (item = readdir(processes));) {
        pid_t pid = (pid_t)strtol(item->d_name, NULL, 10);
        if (pid > 0 && is_descendant(read_process(pid)))
            kill(pid, SIGKILL);
    }
    if (processes)
        closedir(processes);
}

static bool has_open(pid_t pid, const struct stat *file) {
    SCOPED_BUFFER(path);
    struct stat status;
    bool is_open = false;
    buffer_printf(&path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(must_string(&path).data);
    for (const struct dirent *item; !is_open && descriptors && (item = readdir(descriptors));)
        is_open = fstatat(dirfd(descriptors), item->d_name, &status, 0) == 0 &&
                  status.st_dev == file->st_dev && status.st_ino == file->st_ino;
    if (descriptors)
        closedir(descriptors);
    return is_open;
}

bool is_open_in_caller(const struct stat *file) {
    enum { GENERATIONS = 4 }; /* a program, its build tool, a shell and a wrapper */
    pid_t pid = getppid();
    for (int i = 0; i < GENERATIONS && pid > 0; i++, pid = read_process(pid).parent) {
        if (has_open(pid, file))
            return true;
    }
    return false;
}
