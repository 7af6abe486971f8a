/*
 * libc and the dynamic loader read files and variables for themselves, past the watcher's wrappers.
 * This adds to a manifest all that they may have read, given what the watcher did see.
 */
#pragma once

#include "client/runs/launcher/manifest.h"

/* Adds an item to a wire list that does not have it yet. */
void add_once(struct buffer *list, struct span item);

/* Each is a wire list with no repeats. */
struct libc_uses {
    struct buffer library_names, library_folders;
    struct buffer translations; /* as for WATCH_TRANSLATIONS */
};

void libc_uses_free(struct libc_uses *uses);

void libc_inputs_add(struct run_manifest *manifest, const struct libc_uses *uses);
