/* Offers a folder's names as the virtual file that proto/listing.h describes. */
#pragma once

#include "client/lib/stamp.h"
#include "proto/listing.h"

/* Reads the names too, unless `contents` is NULL. */
void sight_listing(struct sighting *sighting, struct listing_path listing, struct pass *pass,
                   struct buffer *contents);
