#include "client/runs/launcher/memory.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/runs/launcher/process_tree.h"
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

struct memory_report memory_measure(const struct watch_log *log) {
    uint64_t available_kib = read_number(span_text("/proc"), "meminfo", "MemAvailable:");
    struct memory_report report = {
        .used = log ? resident_bytes(log) : 0,
        .host_available = available_kib == UINT64_MAX ? INT64_MAX : available_kib << 10};
    measure_cgroups(&report);
    return report;
}
