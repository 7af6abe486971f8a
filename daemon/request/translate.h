/*
 * Translates options, as people type them for nvcc, CuPy and PyCUDA, into NVRTC's.
 *
 * Each option gets one spelling, so that requests which mean the same have the same canonical
 * bytes. Those bytes are stored as keys: a change of spelling here makes stored entries miss. A
 * word is one string of the client's list. A word may hold a whole command line, and an option may
 * have its value in the next word. Raw requests are not translated.
 */
#pragma once

#include "proto/wire.h"

struct translation {
    struct buffer options; /* list, without the arch */
    /* Lists of -I options. nvcc searches the first after its own folder, and the second last. */
    struct buffer system_paths, last_paths;
    struct buffer arch;        /* empty if the options name none */
    struct buffer source_arch; /* unless empty, the source is read for this arch instead */
    bool is_relocatable;       /* by -rdc or -dlto */
    bool asks_for_link;
};

/* Fills a zeroed translation, which must be freed even on failure. An option that would have no
 * effect is dropped, with a line in `notes`. An unknown option is kept, for NVRTC to judge. Returns
 * false, with a sentence in `problem`, if an option cannot be honoured. */
bool options_translate(struct span options, struct translation *translation, struct buffer *notes,
                       struct buffer *problem);
void translation_free(struct translation *translation);
