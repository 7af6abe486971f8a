#include "daemon/request/arch.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/text.h"

static unsigned newest_up_to(unsigned limit, struct span supported) {
    unsigned newest = 0;
    wire_for_each (item, supported) {
        unsigned number = (unsigned)strtoul(item.data, NULL, 10);
        if (number <= limit && number > newest)
            newest = number;
    }
    return newest;
}

static bool is_supported(struct span arch, struct span supported) {
    if (!span_strip(&arch, "sm_") && !span_strip(&arch, "compute_"))
        return false;
    wire_for_each (number, supported) {
        struct span suffix = arch;
        if (span_strip(&suffix, number.data) &&
            (suffix.size == 0 || span_is(suffix, "a") || span_is(suffix, "f")))
            return true;
    }
    return false;
}

static bool refuse(struct span arch, struct span supported, struct buffer *problem) {
    buffer_append_text(problem, "this NVRTC cannot compile for \"");
    text_append_line(problem, arch);
    buffer_append_text(problem, "\"; it has");
    wire_for_each (number, supported)
        buffer_printf(problem, " sm_%s", number.data);
    buffer_append_text(problem, ", and compute_NN for the PTX of each");
    return false;
}

bool arch_choose(struct span asked, unsigned gpu_arch, struct span supported,
                 char arch[ARCH_NAME_BYTES], struct buffer *problem) {
    if (asked.size > 0) {
        if (!is_supported(asked, supported))
            return refuse(asked, supported, problem);
        memcpy(arch, asked.data, asked.size);
        arch[asked.size] = '\0';
        return true;
    }
    if (gpu_arch == 0) {
        buffer_append_text(problem, "the daemon has no GPU to take the arch from; name one, "
                                    "as in --arch sm_90");
        return false;
    }
    /* A GPU that this NVRTC does not know gets PTX, which its driver can compile. */
    unsigned newest = newest_up_to(gpu_arch, supported);
    bool gets_ptx = newest != 0 && newest != gpu_arch;
    snprintf(arch, ARCH_NAME_BYTES, "%s_%u", gets_ptx ? "compute" : "sm",
             gets_ptx ? newest : gpu_arch);
    return newest != 0 || refuse(span_text(arch), supported, problem);
}
