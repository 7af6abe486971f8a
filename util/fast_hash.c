#include "util/fast_hash.h"

#define XXH_INLINE_ALL /* so that users of this file need no library but libc */
#include <xxhash.h>

struct key fast_hash_of(struct span bytes) {
    XXH128_canonical_t canonical;
    struct key key;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data, bytes.size));
    memcpy(key.bytes, canonical.digest, sizeof key.bytes);
    return key;
}

struct key key_extend(struct key key, struct span bytes) {
    struct key pair[] = {key, fast_hash_of(bytes)};
    return fast_hash_of(span_of(pair, sizeof pair));
}
