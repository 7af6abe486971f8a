/* Takes the place of redis.c. kcached then refuses --remote, and so calls none of these. */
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
