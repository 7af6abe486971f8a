#include "daemon/compiler/wheels.h"

#include "proto/span.h"

static const struct {
    const char *of_cuda_12, *of_later;
} names[] = {
    [WHEEL_CCCL] = {"nvidia-cuda-cccl-cu12", "nvidia-cuda-cccl"},
    [WHEEL_CURAND] = {"nvidia-curand-cu12", "nvidia-curand"},
    [WHEEL_HEADERS] = {"nvidia-cuda-runtime-cu12 nvidia-cuda-nvcc-cu12",
                       "nvidia-cuda-runtime nvidia-cuda-crt"},
    [WHEEL_RUNTIME] = {"nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime"},
    [WHEEL_LINKER] = {"nvidia-nvjitlink-cu12", "nvidia-nvjitlink"},
};

static bool is_cuda_12;

void wheels_set_release(const char *version) {
    is_cuda_12 = span_starts_with(span_text(version), span_text("12."));
}

const char *wheel_names(enum wheel wheel) {
    return is_cuda_12 ? names[wheel].of_cuda_12 : names[wheel].of_later;
}
