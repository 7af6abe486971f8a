#include "daemon/base/digest.h"

#include <sodium.h>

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
