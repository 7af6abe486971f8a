/* The cryptographic hash. Unlike a key (util/fast_hash.h), nobody can make a digest collide. */
#pragma once

#include "util/fast_hash.h"

struct digest {
    unsigned char bytes[32]; /* BLAKE2b-256 */
};

struct digest digest_of(struct span bytes);
struct digest digest_extend(struct digest digest, struct span bytes);
