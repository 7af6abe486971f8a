/* Which thread of this process got the lease for which key, so that no thread waits for itself.
 * Thread-safe. In a forked child, no thread holds a key. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

#include "util/buffer.h"

struct held_key {
    LIST_ENTRY(held_key) link;
    uint64_t thread;
    struct buffer bytes;
};

/* Records that the calling thread holds `bytes`, which `key` owns until it is removed. */
void held_key_add(struct held_key *key, struct buffer bytes);
/* Any thread may remove a key. */
void held_key_remove(struct held_key *key);

bool this_thread_holds_key(struct span bytes);
