/*
 * Tells the user how to add a missing part to the toolkit that is in use. The command depends on
 * how that toolkit was installed and on its release: a wheel for another CUDA, or in another
 * environment, lands where the daemon never looks.
 */
#pragma once

enum { TOOLKIT_ADVICE_BYTES = 2048 };

/* Each member is the end of a sentence, and is empty until toolkit_advice_prepare has run. */
extern struct toolkit_advice {
    char cccl[TOOLKIT_ADVICE_BYTES];
    char curand[TOOLKIT_ADVICE_BYTES];
    char headers[TOOLKIT_ADVICE_BYTES];
    char linker[TOOLKIT_ADVICE_BYTES];
    char device_runtime[TOOLKIT_ADVICE_BYTES];
} toolkit_advice;

/* `version` is NVRTC's, such as "13.0". This reads the disk, so call it outside the sandbox. */
void toolkit_advice_prepare(const char *nvrtc_path, const char *version);
