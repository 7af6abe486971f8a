/*
 * A manifest lists, in the order of their first use, the client's paths that a compile asked about
 * and what it found at each. The compile's output holds for whoever finds the same.
 */
#pragma once

#include "daemon/base/digest.h"
#include "proto/messages.h"
#include "util/map.h"

/* A manifest is a list of these. The store keeps the encoding, so the tags are fixed. */
struct manifest_item {
    struct span path;
    uint64_t state; /* enum file_state */
    /* The rest is for regular files. */
    struct span digest;
    uint64_t file_number; /* from 1; links to one file share it, as #pragma once can tell */
    uint64_t mtime;       /* only where it reaches the output */
};

extern const struct schema manifest_item_schema;

/* What one client found at one path. */
struct reported_file {
    enum file_state state;
    size_t absent_prefix;
    int error_number;
    uint64_t mtime;
    char identity[FILE_IDENTITY_MAX_BYTES];
    uint8_t stamp_size;
    char stamp[FILE_STAMP_MAX_BYTES];
    bool has_digest;
    struct digest digest;
};

/* Numbers files in the order in which they are first seen. A zeroed one is ready. */
struct file_numbering {
    struct map by_identity;
};

void file_numbering_free(struct file_numbering *numbering);

/* The item that says what `seen` says of `path`. It points into both. */
struct manifest_item manifest_item_for(struct span path, const struct reported_file *seen,
                                       struct file_numbering *numbering, bool mtimes_count);
bool manifest_items_agree(const struct manifest_item *a, const struct manifest_item *b);

/* Appends a sentence on why a request missed, given the first item that the client lacks. */
void manifest_explain_difference(const struct manifest_item *stored,
                                 const struct manifest_item *found, struct buffer *out);

/* A manifest being recorded. A zeroed one is ready. */
struct manifest_draft {
    struct buffer items;
    size_t count;
    struct file_numbering numbering;
    struct map absent;
};

void manifest_draft_free(struct manifest_draft *draft);
struct manifest_item manifest_draft_add(struct manifest_draft *draft, struct span path,
                                        const struct reported_file *seen, bool mtimes_count);

/* Starts an empty draft with a manifest that holds. Give it the numbering of that check too. */
void manifest_draft_adopt(struct manifest_draft *draft, struct span manifest);

/* The length of `path` or of a directory above it, if the draft says that this is absent; or 0. */
size_t manifest_draft_absent_prefix(const struct manifest_draft *draft, struct span path);
