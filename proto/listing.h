/*
 * A listing is a virtual file that holds the names of one kind in a client's folder. With it the
 * compiler can rule out any number of headers there without asking the client about each. The
 * manifest records it like a header, so an entry stops matching when those names change.
 *
 * Listing by kind keeps object files and editors' backups from mattering. In the folder inc/:
 *
 *     inc/.kcache-listing.h    the names that end in ".h"
 *     inc/.kcache-listing.     the names without a dot
 *     inc/.kcache-listing      the subfolders, and the links, which may lead to folders
 *
 * The contents are those names in lower case, sorted, with a slash after each. A client that cannot
 * list the folder, or is too old to know of listings, reports the path as absent.
 */
#pragma once

#include "util/buffer.h"

#define LISTING_NAME ".kcache-listing"

/* `folder` is empty for the working directory, and otherwise ends in a slash. */
struct listing_path {
    struct span folder;
    struct span kind; /* what follows LISTING_NAME */
};

/* False if the path is not a listing's. */
bool listing_path_read(struct span path, struct listing_path *listing);

/* Whether a file of this name is sure to be absent if the folder's listing lacks the name. */
bool listing_covers(struct span name);

/* Appends the kind of listing that would have a file of this name. */
void listing_append_kind(struct buffer *out, struct span name);

/* Appends the name in lower case, as a listing has it, because some file systems ignore case. */
void listing_append_name(struct buffer *out, struct span name);
