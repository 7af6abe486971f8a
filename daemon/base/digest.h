/* The two hashes. A key is fast and can be collided on purpose; a digest cannot. */
#pragma once

#include "proto/span.h"

struct key {
    unsigned char bytes[16]; /* XXH3-128, big-endian */
};

struct digest {
    unsigned char bytes[32]; /* BLAKE2b-256 */
};

#define BYTES_OF(hash) span_of((hash).bytes, sizeof(hash).bytes)

struct key key_of(struct span bytes);

/* A key that depends on an earlier key and on more bytes. */
struct key key_extend(struct key key, struct span bytes);

struct digest digest_of(struct span bytes);
struct digest digest_extend(struct digest digest, struct span bytes);
