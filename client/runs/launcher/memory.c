#include "client/runs/launcher/memory.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/io.h"
#include "util/path.h"

enum { LONGEST_FILE = 64 << 10 };

/* The number after `label` in a file of /proc or /sys. UINT64_MAX if there is none, as for "max".
 */
static uint64_t read_number(struct span folder, const char *name, const char *label) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(text);
    char *end = NULL;
    buffer_printf(&path, "%.*s/%s", SPAN_FORMAT(folder), name);
    file_read(must_string(&path).data, LONGEST_FILE, &text);
    struct span rest = must_string(&text);
    if (*label && !span_skip_past(&rest, label))
        return UINT64_MAX;
    uint64_t number = strtoull(rest.data, &end, 10);
    return end == rest.data ? UINT64_MAX : number;
}

struct cgroup_layout {
    const char *line_mark; /* precedes the cgroup's path in /proc/self/cgroup */
    const char *mount, *limit, *usage, *page_cache[2];
};

static void measure_cgroup(const struct cgroup_layout *layout, struct span folder,
                           struct memory_report *report) {
    SCOPED_BUFFER(path);
    struct stat status;
    uint64_t limit = read_number(folder, layout->limit, "");
    uint64_t used = limit < INT64_MAX / 2 ? read_number(folder, layout->usage, "") : UINT64_MAX;
    if (used == UINT64_MAX)
        return;
    for (size_t i = 0; i < COUNT_OF(layout->page_cache); i++) {
        uint64_t reclaimable = read_number(folder, "memory.stat", layout->page_cache[i]);
        used -= reclaimable <= used ? reclaimable : 0;
    }
    uint64_t available = limit > used ? limit - used : 0;
    buffer_append(&path, folder);
    if (available < (report->cgroup_id ? report->cgroup_available : report->host_available) &&
        stat(must_string(&path).data, &status) == 0) {
        report->cgroup_id = status.st_ino;
        report->cgroup_available = available;
    }
}

/* In a container the cgroup's path may not exist, and its files are at the top of the mount. */
static void measure_cgroups(struct memory_report *report) {
    static const struct cgroup_layout layouts[] = {
        {"0::",
         "/sys/fs/cgroup",
         "memory.max",
         "memory.current",
         {"\ninactive_file ", "\nactive_file "}},
        {":memory:",
         "/sys/fs/cgroup/memory",
         "memory.limit_in_bytes",
         "memory.usage_in_bytes",
         {"\ntotal_inactive_file ", "\ntotal_active_file "}},
    };
    SCOPED_BUFFER(lines);
    file_read("/proc/self/cgroup", LONGEST_FILE, &lines);
    for (const struct cgroup_layout *layout = layouts; layout < layouts + COUNT_OF(layouts);
         layout++) {
        SCOPED_BUFFER(path);
        struct span rest = must_string(&lines);
        if (!span_skip_past(&rest, layout->line_mark))
            continue;
        struct span own = span_cut(&rest, '\n');
        buffer_printf(&path, "%s%.*s", layout->mount, SPAN_FORMAT(own));
        for (struct span folder = must_string(&path); folder.size >= strlen(layout->mount);
             folder = path_directory(folder))
            measure_cgroup(layout, folder, report);
    }
}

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
static uint64_t resident_bytes(const struct watch_log *log) {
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

struct memory_report memory_measure(const struct watch_log *log) {
    uint64_t available_kib = read_number(span_text("/proc"), "meminfo", "MemAvailable:");
    struct memory_report report = {
        .used = log ? resident_bytes(log) : 0,
        .host_available = available_kib == UINT64_MAX ? INT64_MAX : available_kib << 10};
    measure_cgroups(&report);
    return report;
}
