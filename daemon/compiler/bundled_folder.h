/*
 * --use-bundled-headers=DIR, in a worker that can write nothing.
 *
 * NVRTC would install its headers in DIR unless a marker file there says that it already has, and
 * then act as for -IDIR -IDIR/cccl. Here the client is asked for the marker. With one, all of DIR
 * is the client's, as it is for NVRTC. Without, the library's headers are laid over whatever DIR
 * holds, for this job alone. Every question to the client goes into the manifest as usual.
 */
#pragma once

#include "daemon/compiler/job_output.h"
#include "daemon/compiler/unpacked_headers.h"

/* Before a compile with the option. False, with a failure, if that compile cannot be done. */
bool bundled_folder_open(struct span folder, header_installer install, int major, int minor,
                         struct product *product);

/* True if one of the library's headers or folders lies at `path`. A relative path is taken to start
 * at `workdir`. */
bool bundled_folder_answer(const char *workdir, const char *path, struct probed_message *file);
