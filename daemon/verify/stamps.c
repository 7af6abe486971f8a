#include "daemon/verify/stamps.h"

#include "proto/messages.h"

enum { MOST_STAMPS = 100000 };

struct stamp_key {
    uid_t user;
    uint32_t size;
    char stamp[FILE_STAMP_MAX_BYTES];
};

void stamps_init(struct stamps *stamps) {
    lru_init(&stamps->digests,
             MOST_STAMPS * lru_cost(sizeof(struct stamp_key), sizeof(struct digest)));
}

void stamps_clear(struct stamps *stamps) {
    lru_clear(&stamps->digests);
}

static bool make_key(struct stamp_key *key, uid_t user, struct span stamp) {
    if (stamp.size == 0 || stamp.size > sizeof key->stamp)
        return false;
    memset(key, 0, sizeof *key);
    key->user = user;
    key->size = (uint32_t)stamp.size;
    memcpy(key->stamp, stamp.data, stamp.size);
    return true;
}

void stamps_remember(struct stamps *stamps, uid_t user, struct span stamp, struct digest digest) {
    struct stamp_key key;
    if (make_key(&key, user, stamp))
        lru_put(&stamps->digests, span_of(&key, sizeof key), BYTES_OF(digest));
}

bool stamps_find(struct stamps *stamps, uid_t user, struct span stamp, struct digest *digest) {
    struct stamp_key key;
    const char *known = make_key(&key, user, stamp)
                            ? lru_find(&stamps->digests, span_of(&key, sizeof key)).data
                            : NULL;
    if (known)
        memcpy(digest, known, sizeof *digest);
    return known != NULL;
}
