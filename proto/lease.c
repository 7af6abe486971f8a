#include "proto/lease.h"

// clang-format off
SCHEMA(caller_job, STRICT,
       FIELD(caller_job, 1, BYTES, tool),
       FIELD(caller_job, 2, BYTES, name),
       FIELD(caller_job, 3, BYTES, arch),
       FIELD(caller_job, 4, BYTES, key),
       FIELD(caller_job, 5, LIST, arguments),
       FIELD(caller_job, 6, LIST, inputs));
SCHEMA(memory_report, LENIENT,
       FIELD(memory_report, 1, NUMBER, used),
       FIELD(memory_report, 2, NUMBER, host_available),
       FIELD(memory_report, 3, NUMBER, cgroup_id),
       FIELD(memory_report, 4, NUMBER, cgroup_available));
SCHEMA(lease_result, STRICT,
       FIELD(lease_result, 1, BYTES, outputs),
       FIELD(lease_result, 2, LIST, paths),
       FIELD(lease_result, 3, LIST, files),
       FIELD(lease_result, 4, NUMBER, took_us),
       FIELD(lease_result, 5, NUMBER, peak_memory));
SCHEMA(not_cached, LENIENT,
       FIELD(not_cached_message, 1, BYTES, tool),
       FIELD(not_cached_message, 2, BYTES, name),
       FIELD(not_cached_message, 3, BYTES, reason),
       FIELD(not_cached_message, 4, NUMBER, has_failed),
       FIELD(not_cached_message, 5, NUMBER, peak_memory));
// clang-format on

enum tool tool_of(struct span name) {
    static const char *const names[TOOLS] = {TOOL_KEYED, TOOL_NVCC, TOOL_PTXAS, TOOL_HOST_COMPILER};
    enum tool tool = 0;
    while (tool < TOOLS && !span_is(name, names[tool]))
        tool++;
    return tool;
}
