#include "proto/executor.h"

// clang-format off
SCHEMA(setup, LENIENT,
       FIELD(setup_message, 1, BYTES, release),
       FIELD(setup_message, 2, BYTES, gpu_uuid),
       FIELD(setup_message, 3, NUMBER, gpu_index),
       FIELD(setup_message, 4, NUMBER, gauge),
       FIELD(setup_message, 5, NUMBER, gpu_limit),
       FIELD(setup_message, 6, NUMBER, pinned_limit),
       FIELD(setup_message, 7, NUMBER, module_limit),
       FIELD(setup_message, 8, NUMBER, kernel_timeout_ms));

SCHEMA(device, STRICT,
       FIELD(device_message, 1, BYTES, path));
// clang-format on

bool is_gpu_device(struct span path) {
    if (span_is(path, "/dev/dxg"))
        return true;
    if (span_has_nul(path) || !span_strip(&path, "/dev/nvidia"))
        return false;
    return span_is(path, "ctl") || span_is(path, "-uvm") ||
           (path.size > 0 && span_trim(path, "0123456789").size == 0);
}
