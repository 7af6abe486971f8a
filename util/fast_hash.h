/* A fast hash for look-ups. An adversary can make it collide, so equal keys prove nothing. */
#pragma once

#include "util/span.h"

struct key {
    unsigned char bytes[16]; /* XXH3-128, big-endian */
};

#define BYTES_OF(hash) span_of((hash).bytes, sizeof(hash).bytes)

struct key fast_hash_of(struct span bytes);

/* Returns a key that depends on an earlier key and on more bytes. */
struct key key_extend(struct key key, struct span bytes);
