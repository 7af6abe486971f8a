#include "daemon/cache/contents.h"

enum { MOST_BYTES = 32 << 20, LARGEST_FILE = 4 << 20 };

void contents_init(struct contents *contents) {
    lru_init(&contents->by_digest, MOST_BYTES);
}

void contents_clear(struct contents *contents) {
    lru_clear(&contents->by_digest);
}

bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes) {
    struct span found = lru_find(&contents->by_digest, BYTES_OF(*digest));
    if (found.data)
        *bytes = found;
    return found.data != NULL;
}

void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes) {
    if (bytes.size <= LARGEST_FILE && !contents_find(contents, digest, &(struct span){0}))
        lru_put(&contents->by_digest, BYTES_OF(*digest), bytes);
}
