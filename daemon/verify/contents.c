#include "daemon/verify/contents.h"

#include <malloc.h>

#include "proto/virtual_paths.h"

/* One library's in-memory headers can come to over 100 MiB. An idle daemon does not keep that much.
 */
enum { MOST_BYTES = 512 << 20, MOST_IDLE_BYTES = 32 << 20, IDLE_MS = 5 * 60 * 1000 };

static void on_idle(void *owner) {
    contents_clear(owner);
    malloc_trim(0);
}

static void note_use(struct contents *contents) {
    if (contents->idle_timer && contents->by_digest.bytes > MOST_IDLE_BYTES)
        timer_start(contents->idle_timer, IDLE_MS);
}

void contents_init(struct contents *contents) {
    lru_init(&contents->by_digest, MOST_BYTES);
    contents->idle_timer = NULL;
}

void contents_start(struct contents *contents) {
    contents->idle_timer = timer_new(on_idle, contents);
}

void contents_stop(struct contents *contents) {
    timer_free(contents->idle_timer);
    contents->idle_timer = NULL;
}

void contents_clear(struct contents *contents) {
    lru_clear(&contents->by_digest);
}

bool contents_find(struct contents *contents, const struct digest *digest, struct span *bytes) {
    struct span found = lru_find(&contents->by_digest, BYTES_OF(*digest));
    note_use(contents);
    if (found.data)
        *bytes = found;
    return found.data != NULL;
}

void contents_remember(struct contents *contents, const struct digest *digest, struct span bytes) {
    if (bytes.size <= PIECE_BYTES && !contents_find(contents, digest, &(struct span){0}))
        lru_put(&contents->by_digest, BYTES_OF(*digest), bytes);
}
