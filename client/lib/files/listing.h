/* Offers a folder's names as the virtual file that proto/listing.h describes. */
#pragma once

#include "client/lib/files/stamp.h"
#include "proto/listing.h"

/* Reads the names too, unless `contents` is NULL. */
void sight_listing(struct file_status *file_status, struct listing_path listing, struct pass *pass,
                   struct buffer *contents);
