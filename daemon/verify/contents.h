/*
 * The bytes of headers that compiles have lately read, by digest. Only a user's own stamps and
 * manifests lead to a digest, so nobody gets bytes here that they have not sent themselves.
 */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/base/digest.h"
#include "daemon/base/lru.h"
#include "daemon/base/timer.h"

struct contents {
    struct lru by_digest;
    struct timer *idle_timer;
};

void contents_init(struct contents *contents);
void contents_clear(struct contents *contents);

/* Between these two calls, which need the loop, it empties itself when it is large and idle. */
void contents_start(struct contents *contents);
void contents_stop(struct contents *contents);
void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes);

/* The bytes last until the next contents_remember. */
bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes);
