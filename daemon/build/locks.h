/*
 * What the daemons of one cache folder agree on without talking: who compiles which request, and
 * who holds which compile slot. Each is a lock on one byte of a file, which the kernel releases
 * when its holder dies. Without the file every lock is granted, and the daemon works alone.
 */
#pragma once

#include "daemon/base/digest.h"

struct locks {
    int fd;
    unsigned slot_count;
    bool *is_slot_mine;
};

enum { MOST_SLOTS = 4096, NO_SLOT = -1 };

void locks_open(struct locks *locks, const char *directory, unsigned slot_count);
void locks_close(struct locks *locks);

/* If another daemon has the request, fails and lets that daemon see that someone waits. */
bool locks_take_request(struct locks *locks, struct key key);
/* Ends holding the request, or waiting for it. */
void locks_leave_request(struct locks *locks, struct key key);
bool locks_request_is_awaited(const struct locks *locks, struct key key);

/* A slot, or NO_SLOT. With `even_if_held`, one that only another daemon holds will do. */
int locks_take_slot(struct locks *locks, bool even_if_held);
void locks_leave_slot(struct locks *locks, int slot);

void locks_set_slot_wanted(struct locks *locks, bool is_wanted);
/* By another daemon. */
bool locks_slot_is_wanted(const struct locks *locks);
