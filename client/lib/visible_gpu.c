#include "client/lib/visible_gpu.h"

#include <ctype.h>
#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/io.h"

enum { INFORMATION_LIMIT = 16 << 10 };

static struct span value_after(struct span text, const char *label) {
    while (text.size > 0) {
        struct span line = span_cut(&text, '\n');
        if (!span_strip(&line, label))
            continue;
        while (span_strip(&line, " ") || span_strip(&line, "\t")) {
        }
        return line;
    }
    return span_text("");
}

static bool may_use(const char *root, const char *device, struct span suffix) {
    SCOPED_BUFFER(path);
    buffer_printf(&path, "%s/dev/%s%.*s", root, device, SPAN_FORMAT(suffix));
    return access(buffer_text(&path), R_OK | W_OK) == 0;
}

/* The driver lists every GPU by bus address. CUDA counts only the GPUs whose device file can be
 * opened, which is how containers and batch systems hand them out. */
static enum visible_gpu pick(const char *root, const glob_t *gpus, size_t wanted,
                             struct buffer *uuid) {
    SCOPED_BUFFER(first_model);
    bool models_differ = false;
    size_t count = 0;
    for (size_t i = 0; i < gpus->gl_pathc; i++) {
        SCOPED_BUFFER(contents);
        if (file_read(gpus->gl_pathv[i], INFORMATION_LIMIT, &contents) < 0)
            return GPU_UNSURE;
        struct span text = buffer_span(&contents), found = value_after(text, "GPU UUID:");
        if (!may_use(root, "nvidia", value_after(text, "Device Minor:")))
            continue;
        if (count == 0)
            buffer_append(&first_model, value_after(text, "Model:"));
        models_differ |= !span_equal(buffer_span(&first_model), value_after(text, "Model:"));
        if (count++ == wanted && span_strip(&found, "GPU-"))
            buffer_append(uuid, found);
    }
    /* By default CUDA puts the fastest model first, by a rule that is not public. */
    bool is_in_bus_order =
        !models_differ || span_is(span_text(secure_getenv("CUDA_DEVICE_ORDER")), "PCI_BUS_ID");
    if (wanted >= count)
        return GPU_NONE;
    return is_in_bus_order && uuid->size > 0 ? GPU_KNOWN : GPU_UNSURE;
}

enum visible_gpu visible_gpu(const char *root, struct buffer *uuid) {
    const char *variable = secure_getenv("CUDA_VISIBLE_DEVICES");
    struct span list = span_text(variable ? variable : "0"), first = span_cut(&list, ',');
    if (span_strip(&first, "GPU-") || span_strip(&first, "MIG-")) {
        buffer_append(uuid, first);
        return GPU_KNOWN;
    }
    if (first.size == 0 || !isdigit((unsigned char)first.data[0]))
        return GPU_NONE;

    SCOPED_BUFFER(pattern);
    glob_t gpus;
    buffer_printf(&pattern, "%s/proc/driver/nvidia/gpus/*/information", root);
    if (glob(buffer_text(&pattern), 0, NULL, &gpus) != 0) {
        bool has_driver = may_use(root, "nvidiactl", span_text("")) ||
                          may_use(root, "dxg" /* WSL */, span_text(""));
        return has_driver ? GPU_UNSURE : GPU_NONE;
    }
    enum visible_gpu result = pick(root, &gpus, strtoul(first.data, NULL, 10), uuid);
    globfree(&gpus);
    return result;
}
