#include "daemon/verify/file_cache.h"

#include <malloc.h>

#include "proto/messages.h"
#include "proto/virtual_paths.h"

enum {
    MOST_STAMPS = 100000,
    /* One library's in-memory headers can pass 100 MiB, which is too much for an idle daemon. */
    MOST_BYTES = 512 << 20,
    MOST_IDLE_BYTES = 32 << 20,
    IDLE_MS = 5 * 60 * 1000,
};

struct stamp_key {
    uid_t user;
    uint32_t size;
    char stamp[FILE_STAMP_MAX_BYTES];
};

void file_cache_init(struct file_cache *cache) {
    lru_init(&cache->digests,
             MOST_STAMPS * lru_cost(sizeof(struct stamp_key), sizeof(struct digest)));
    lru_init(&cache->contents, MOST_BYTES);
    cache->idle_timer = NULL;
}

void file_cache_clear(struct file_cache *cache) {
    lru_clear(&cache->digests);
    lru_clear(&cache->contents);
}

static void on_idle(void *owner) {
    lru_clear(&((struct file_cache *)owner)->contents);
    malloc_trim(0);
}

void file_cache_start(struct file_cache *cache) {
    cache->idle_timer = timer_new(on_idle, cache);
}

void file_cache_stop(struct file_cache *cache) {
    timer_free(cache->idle_timer);
    cache->idle_timer = NULL;
}

static bool make_key(struct stamp_key *key, uid_t user, struct span stamp) {
    if (stamp.size == 0 || stamp.size > sizeof key->stamp)
        return false;
    *key = (struct stamp_key){.user = user, .size = (uint32_t)stamp.size};
    memcpy(key->stamp, stamp.data, stamp.size);
    return true;
}

void file_cache_keep_digest(struct file_cache *cache, uid_t user, struct span stamp,
                            struct digest digest) {
    struct stamp_key key;
    if (make_key(&key, user, stamp))
        lru_put(&cache->digests, span_of(&key, sizeof key), BYTES_OF(digest));
}

bool file_cache_find_digest(struct file_cache *cache, uid_t user, struct span stamp,
                            struct digest *digest) {
    struct stamp_key key;
    const char *known = make_key(&key, user, stamp)
                            ? lru_find(&cache->digests, span_of(&key, sizeof key)).data
                            : NULL;
    if (known)
        memcpy(digest, known, sizeof *digest);
    return known != NULL;
}

bool file_cache_find_contents(struct file_cache *cache, const struct digest *digest,
                              struct span *bytes) {
    struct span found = lru_find(&cache->contents, BYTES_OF(*digest));
    if (cache->idle_timer && cache->contents.bytes > MOST_IDLE_BYTES)
        timer_start(cache->idle_timer, IDLE_MS);
    if (found.data)
        *bytes = found;
    return found.data != NULL;
}

void file_cache_keep_contents(struct file_cache *cache, const struct digest *digest,
                              struct span bytes) {
    if (bytes.size <= PIECE_BYTES && !file_cache_find_contents(cache, digest, &(struct span){0}))
        lru_put(&cache->contents, BYTES_OF(*digest), bytes);
}
