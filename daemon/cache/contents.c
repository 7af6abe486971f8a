#include "daemon/cache/contents.h"

enum { MOST_BYTES = 32 << 20, LARGEST_FILE = 4 << 20 };

struct kept {
    struct map_node node;
    struct list recency;
    struct digest digest;
    size_t size;
    char bytes[];
};

void contents_init(struct contents *contents) {
    *contents = (struct contents){0};
    list_init(&contents->recency);
}

void contents_clear(struct contents *contents) {
    map_clear(&contents->by_digest, map_node_free);
    contents_init(contents);
}

bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes) {
    struct kept *kept = (struct kept *)map_find(&contents->by_digest, BYTES_OF(*digest));
    if (!kept)
        return false;
    list_remove(&kept->recency);
    list_append(&contents->recency, &kept->recency);
    *bytes = span_of(kept->bytes, kept->size);
    return true;
}

void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes) {
    if (bytes.size > LARGEST_FILE || contents_find(contents, digest, &(struct span){0}))
        return;
    struct kept *kept = must_alloc(sizeof *kept + bytes.size);
    kept->digest = *digest;
    kept->size = bytes.size;
    memcpy(kept->bytes, bytes.data, bytes.size);
    map_insert(&contents->by_digest, &kept->node, BYTES_OF(kept->digest));
    list_append(&contents->recency, &kept->recency);
    contents->bytes += sizeof *kept + bytes.size;
    while (contents->bytes > MOST_BYTES) {
        struct kept *oldest = CONTAINER_OF(list_pop(&contents->recency), struct kept, recency);
        map_remove(&contents->by_digest, &oldest->node);
        contents->bytes -= sizeof *oldest + oldest->size;
        free(oldest);
    }
}
