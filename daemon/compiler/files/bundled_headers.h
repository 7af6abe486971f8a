/*
 * Supports --use-bundled-headers=DIR in a worker, which can write no file.
 *
 * NVRTC 13.3 and later carry an archive of the CUDA and CCCL headers. Given that option, NVRTC
 * would install them in DIR, and then act as for -IDIR -IDIR/cccl. Here they are unpacked into
 * memory and overlaid on whatever DIR holds, for this job alone. The archive's format is private,
 * so NVRTC is asked to install it in a fake folder, and interposed functions keep what NVRTC
 * writes.
 */
#pragma once

#include <stdio.h>

#include "proto/worker.h"

/* NVRTC writes this file last, and installs nothing in a folder that has it. */
#define BUNDLED_MARKER ".nvrtc_headers_version"

/* The type of nvrtcInstallBundledHeaders. */
typedef int (*header_installer)(const char *folder, unsigned flags, const char **log);

/* Overlays the headers on `folder`. Returns false if NVRTC could not unpack them. */
bool bundled_headers_overlay(struct span folder, header_installer install);

/* Returns true, and fills in `file`, if the overlay has a header or folder at `path`. A relative
 * path starts at `workdir`. The contents last as long as the process. */
bool bundled_headers_answer(const char *workdir, const char *path, struct probed_message *file);

/* While the headers are being unpacked, calls of stat and fopen come from NVRTC's installer. */
bool bundled_headers_are_unpacking(void);
FILE *bundled_headers_open(const char *path, const char *mode);
