/*
 * The CUDA and CCCL headers that NVRTC 13.3 and later carry inside their built-ins, held in memory.
 *
 * The format of that archive is private, so NVRTC unpacks it itself. It is asked to install the
 * headers in a made-up folder, and the functions that stand in for libc's keep what it writes.
 */
#pragma once

#include <stdio.h>

#include "proto/worker.h"

/* NVRTC writes this file last, and installs nothing in a folder that has it. */
#define BUNDLED_MARKER ".nvrtc_headers_version"

/* nvrtcInstallBundledHeaders. */
typedef int (*header_installer)(const char *folder, unsigned flags, const char **log);

/* Only the first call does any work. False if NVRTC could not unpack its headers. */
bool unpacked_headers_load(header_installer install);

/* Takes a path such as "/cccl/cub/cub.cuh", or "" for the folder itself. False if the archive has
 * no such file or folder. The contents last as long as the process. */
bool unpacked_headers_find(struct span path, struct probed_message *file);

/* For the stand-ins for stat and fopen: while this is true, the calls are the installer's. */
bool unpacked_headers_are_loading(void);
FILE *unpacked_headers_open(const char *path, const char *mode);
