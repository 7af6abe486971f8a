#include "daemon/base/digest.h"

#include <sodium.h>
#include <xxhash.h>

struct key key_of(struct span bytes) {
    XXH128_canonical_t canonical;
    struct key key;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data, bytes.size));
    memcpy(key.bytes, canonical.digest, sizeof key.bytes);
    return key;
}

struct key key_extend(struct key key, struct span bytes) {
    struct key pair[] = {key, key_of(bytes)};
    return key_of(span_of(pair, sizeof pair));
}

struct digest digest_of(struct span bytes) {
    struct digest digest;
    crypto_generichash(digest.bytes, sizeof digest.bytes, (const unsigned char *)bytes.data,
                       bytes.size, NULL, 0);
    return digest;
}

struct digest digest_extend(struct digest digest, struct span bytes) {
    struct digest pair[] = {digest, digest_of(bytes)};
    return digest_of(span_of(pair, sizeof pair));
}
