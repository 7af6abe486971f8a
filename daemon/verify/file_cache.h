/*
 * What the daemon remembers of its clients' files, so that they need not be read and sent again.
 *
 * A stamp is a few bytes, made by the client from a file's inode, size and times, that change
 * whenever the file's contents do. The cache maps a stamp to the digest of those contents, which is
 * enough for a hit, and a digest to the contents, which a compile needs.
 *
 * A stamp is only a client's claim, so each user has their own, and a false stamp misleads nobody
 * else. Contents are shared. Only a user's own stamps and manifests lead to a digest, so no user
 * gets bytes that they have not sent themselves.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/digest.h"
#include "daemon/base/lru.h"
#include "daemon/base/timer.h"

struct file_cache {
    struct lru digests, contents;
    struct timer *idle_timer;
};

void file_cache_init(struct file_cache *cache);
void file_cache_clear(struct file_cache *cache);

/* Between these two calls, which need the loop, large contents are dropped once they are idle. */
void file_cache_start(struct file_cache *cache);
void file_cache_stop(struct file_cache *cache);

/* An empty or oversized stamp is never kept or found. */
void file_cache_keep_digest(struct file_cache *cache, uid_t user, struct span stamp,
                            struct digest digest);
bool file_cache_find_digest(struct file_cache *cache, uid_t user, struct span stamp,
                            struct digest *digest);

void file_cache_keep_contents(struct file_cache *cache, const struct digest *digest,
                              struct span bytes);
/* The bytes last until the next file_cache_keep_contents. */
bool file_cache_find_contents(struct file_cache *cache, const struct digest *digest,
                              struct span *bytes);
