/* Small toolkits that have the real NVRTC. */
#pragma once

/* The libnvrtc that a daemon finds by itself. */
const char *real_library(void);

/* Its one header is mark.h, which defines MARK. */
void make_toolkit(const char *library, const char *lib_dir, const char *include_dir, int mark);
