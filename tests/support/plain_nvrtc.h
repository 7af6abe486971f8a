/* NVRTC called as any program would call it: the peer that results and times are compared with. */
#pragma once

#include "proto/worker.h"

/* `library` is libnvrtc's path. Exits on failure. */
void plain_nvrtc_open(const char *library, bool uses_own_cache);

/* With NVRTC's own cache off. Appends a module_body; false if the compile failed. */
bool plain_nvrtc_compile(const struct job_message *job, struct buffer *body);
