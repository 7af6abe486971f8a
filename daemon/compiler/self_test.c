#include "daemon/compiler/self_test.h"

#include "daemon/compiler/files.h"

static const char source[] =
    "#include <first.h>\n"
    "#include <link_to_first.h>\n"
    "#if __has_include(<absent.h>) || !__has_include(<link_to_first.h>)\n"
    "#error files are not seen as they are\n"
    "#endif\n"
    "extern \"C\" __global__ void warm(float a, const float *x, float *y, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i < n) y[i] += a * x[i] * gain;\n"
    "}\n";

static bool asked_for_absent;

static void answer(const char *path, struct probed_message *file) {
    bool exists =
        strcmp(path, "self-test/first.h") == 0 || strcmp(path, "self-test/link_to_first.h") == 0;
    asked_for_absent |= strcmp(path, "self-test/absent.h") == 0;
    *file = (struct probed_message){.state = exists ? FILE_REGULAR : FILE_ABSENT,
                                    .device = DEVICE_OF_CLIENT_FILES,
                                    .inode = 1,
                                    .contents = span_text("#pragma once\nconst int gain = 2;\n")};
}

bool self_test(const struct nvrtc_info *info, struct buffer *problem) {
    /* sm_90 is the one that every CUDA 12 and 13 has; a later CUDA may have dropped it. */
    struct span arch = span_text("");
    wire_for_each (number, buffer_span(&info->archs)) {
        if (!span_is(arch, "90"))
            arch = number;
    }
    SCOPED_BUFFER(arch_option);
    SCOPED_BUFFER(options);
    buffer_printf(&arch_option, "-arch=sm_%s", arch.data);
    wire_list_add(&options, buffer_span(&arch_option));
    wire_list_add(&options, span_text("-Iself-test"));

    struct job_message job;
    wire_decode(span_of("", 0), &job_schema, &job);
    job.source = span_text(source);
    job.name = span_text("self_test.cu");
    job.options = buffer_span(&options);

    CLEANUP(product_free) struct product output = {0};
    files_begin(&job, answer);
    nvrtc_compile(&job, &output);
    files_end();
    if (output.cubin.size > 0 && asked_for_absent)
        return true;
    buffer_printf(problem,
                  "NVRTC %s fails kcache's self-test, so its headers cannot be tracked; use "
                  "another toolkit or upgrade kcache (%s; %s)",
                  info->version, buffer_text(&output.problem), buffer_text(&output.log));
    return false;
}
