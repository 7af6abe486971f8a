/*
 * The bytes of headers that compiles have lately read, by digest. Only a user's own stamps and
 * manifests lead to a digest, so nobody gets bytes here that they have not sent themselves.
 */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/base/digest.h"
#include "daemon/base/lru.h"

struct contents {
    struct lru by_digest;
};

void contents_init(struct contents *contents);
void contents_clear(struct contents *contents);
void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes);

/* The bytes last until the next contents_remember. */
bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes);
