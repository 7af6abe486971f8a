/*
 * The bytes of headers that compiles have lately read, by digest. Only a stamp leads to a digest,
 * and stamps are each user's own, so nobody gets bytes here that they have not sent themselves.
 */
#pragma once

#include "daemon/base/digest.h"
#include "daemon/base/list.h"
#include "daemon/base/map.h"

struct contents {
    struct map by_digest;
    struct list recency;
    size_t bytes;
};

void contents_init(struct contents *contents);
void contents_clear(struct contents *contents);
void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes);

/* The bytes last until the next contents_remember. */
bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes);
