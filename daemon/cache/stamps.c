#include "daemon/cache/stamps.h"

#include "proto/messages.h"

enum { MOST_STAMPS = 100000 };

struct stamp_key {
    uid_t user;
    char stamp[FILE_STAMP_MAX_BYTES];
};

struct known_stamp {
    struct map_node node;
    struct list age;
    struct stamp_key key;
    struct digest digest;
};

void stamps_init(struct stamps *stamps) {
    stamps->by_stamp = (struct map){0};
    list_init(&stamps->by_age);
}

void stamps_clear(struct stamps *stamps) {
    map_clear(&stamps->by_stamp, map_node_free);
    list_init(&stamps->by_age);
}

static bool is_usable(struct span stamp) {
    return stamp.size > 0 && stamp.size <= FILE_STAMP_MAX_BYTES;
}

static struct span make_key(struct stamp_key *key, uid_t user, struct span stamp) {
    key->user = user;
    memcpy(key->stamp, stamp.data, stamp.size);
    return span_of(key, offsetof(struct stamp_key, stamp) + stamp.size);
}

static struct known_stamp *touch(struct stamps *stamps, uid_t user, struct span stamp) {
    struct stamp_key key;
    struct known_stamp *known =
        (struct known_stamp *)map_find(&stamps->by_stamp, make_key(&key, user, stamp));
    if (known) {
        list_remove(&known->age);
        list_append(&stamps->by_age, &known->age);
    }
    return known;
}

void stamps_remember(struct stamps *stamps, uid_t user, struct span stamp, struct digest digest) {
    if (!is_usable(stamp))
        return;
    struct known_stamp *known = touch(stamps, user, stamp);
    if (!known) {
        if (stamps->by_stamp.count < MOST_STAMPS) {
            known = must_alloc(sizeof *known);
        } else {
            known = CONTAINER_OF(list_pop(&stamps->by_age), struct known_stamp, age);
            map_remove(&stamps->by_stamp, &known->node);
        }
        map_insert(&stamps->by_stamp, &known->node, make_key(&known->key, user, stamp));
        list_append(&stamps->by_age, &known->age);
    }
    known->digest = digest;
}

bool stamps_find(struct stamps *stamps, uid_t user, struct span stamp, struct digest *digest) {
    const struct known_stamp *known = is_usable(stamp) ? touch(stamps, user, stamp) : NULL;
    if (known)
        *digest = known->digest;
    return known != NULL;
}
