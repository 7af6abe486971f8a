#include "daemon/launch/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "daemon/base/log.h"
#include "proto/cuda/gpu_probe.h"

static struct gpu parse_line(struct span line, unsigned index) {
    struct gpu gpu = {.index = index};
    gpu.arch = (unsigned)strtoul(span_cut(&line, ' ').data, NULL, 10);
    struct span uuid = span_cut(&line, ' ');
    snprintf(gpu.uuid, sizeof gpu.uuid, "%.*s", SPAN_FORMAT(uuid));
    snprintf(gpu.name, sizeof gpu.name, "%.*s", SPAN_FORMAT(line));
    return gpu;
}

static bool is_wanted(const struct gpu *gpu, const char *wanted) {
    char index[16];
    struct span own = span_text(gpu->uuid), named = span_text(wanted);
    snprintf(index, sizeof index, "%u", gpu->index);
    span_strip(&own, "GPU-");
    if (span_strip(&named, "GPU-") || span_strip(&named, "MIG-"))
        return strncasecmp(own.data, named.data, named.size) == 0;
    return strcmp(wanted, index) == 0 || strcasecmp(wanted, own.data) == 0;
}

bool gpu_find(const char *wanted, struct gpu *gpu, struct buffer *problem) {
    SCOPED_BUFFER(output);
    SCOPED_BUFFER(present);
    *gpu = (struct gpu){0};
    if (wanted && strcmp(wanted, "none") == 0)
        return true;
    if (!probe_run(NULL, &output)) {
        if (wanted)
            buffer_printf(problem, "cannot use GPU %s: %s", wanted, buffer_text(&output));
        else
            log_line(LOG_WARNING, "%s; serving without a GPU", buffer_text(&output));
        return !wanted;
    }
    size_t matches = 0;
    unsigned index = 0;
    for (struct span rest = span_text(buffer_text(&output)); rest.size > 0; index++) {
        struct gpu found = parse_line(span_cut(&rest, '\n'), index);
        buffer_printf(&present, "%s%u is %s (%s)", index ? ", " : "", index, found.uuid,
                      found.name);
        if (is_wanted(&found, wanted ? wanted : "0") && matches++ == 0)
            *gpu = found;
    }
    if (!wanted || matches == 1)
        return true;
    buffer_printf(problem, "--device %s names %s: %s", wanted, matches ? "several GPUs" : "no GPU",
                  index ? buffer_text(&present) : "this machine shows none; use --device none");
    return false;
}
