/* Names the pip wheel that would complete the toolkit. Each major release of CUDA has its own. */
#pragma once

enum wheel { WHEEL_CCCL, WHEEL_CURAND, WHEEL_HEADERS, WHEEL_RUNTIME, WHEEL_LINKER };

/* `version` is NVRTC's, such as "12.9". */
void wheels_set_release(const char *version);

/* The words that follow "pip install". */
const char *wheel_names(enum wheel wheel);
