/* Parts of messages that more than one program prints. */
#pragma once

/* Starts each line that kcache adds to a compiler's log. */
#define NOTE_PREFIX "kcache: note: "
#define WARNING_PREFIX "kcache: warning: "

#define HOST_ONLY_ADVICE                                                                           \
    "NVRTC compiles device code alone: keep host code behind #ifndef __CUDACC_RTC__, or use nvcc"

#define CUBLAS_ADVICE                                                                              \
    "cuBLAS cannot be called from device code since CUDA 10; call it from the host, or use "       \
    "cuBLASDx or CUTLASS inside a kernel"
