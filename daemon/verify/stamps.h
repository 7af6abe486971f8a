/*
 * Remembers which digest a file had under a given stamp, so that a hit need not read it again.
 * Stamps are only a client's word, so each user has their own: a false one misleads no one else.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/alloc.h"
#include "daemon/base/digest.h"
#include "daemon/base/lru.h"

struct stamps {
    struct lru digests;
};

void stamps_init(struct stamps *stamps);
void stamps_clear(struct stamps *stamps);

/* An empty or oversized stamp is never remembered or found. */
void stamps_remember(struct stamps *stamps, uid_t user, struct span stamp, struct digest digest);
bool stamps_find(struct stamps *stamps, uid_t user, struct span stamp, struct digest *digest);
