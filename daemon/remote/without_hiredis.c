/* Replaces redis.c in a build without hiredis, where kcached refuses --remote and calls nothing. */
#include <stdlib.h>

#include "daemon/remote/redis.h"

const bool redis_is_built_in = false;

#define UNUSED __attribute__((unused))

void redis_close(struct redis *redis UNUSED) {
    abort();
}

size_t redis_add(struct redis *redis UNUSED, const struct span *words UNUSED, size_t count UNUSED) {
    abort();
}

bool redis_run(struct redis *redis UNUSED, unsigned timeout_ms UNUSED) {
    abort();
}

struct reply redis_reply(const struct redis *redis UNUSED, size_t index UNUSED) {
    abort();
}

struct reply reply_item(struct reply list UNUSED, size_t index UNUSED) {
    abort();
}

void reply_explain(struct reply error UNUSED, struct buffer *sentence UNUSED) {
    abort();
}
