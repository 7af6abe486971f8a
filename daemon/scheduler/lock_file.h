/*
 * What the daemons of one cache folder agree on without talking: who compiles which request, and
 * who holds which compile slot. Each is a lock on one byte of a file, which the kernel releases
 * when its holder dies. Without the file every lock is granted, and the daemon works alone.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/digest.h"

struct lock_file {
    char *path;
    int fd;
    uint64_t claim;
    unsigned slot_count;
    bool *is_slot_mine;
};

enum { MOST_SLOTS = 4096, NO_SLOT = -1 };

void lock_file_open(struct lock_file *lock_file, const char *directory, unsigned slot_count);
void lock_file_close(struct lock_file *lock_file);
/* Moves to the new file if the folder was replaced. The locks that were held are lost. */
void lock_file_refresh(struct lock_file *lock_file);

/* If another daemon has the request, fails and lets that daemon see that someone waits. */
bool lock_file_take_request(struct lock_file *lock_file, struct key key);
/* Ends holding the request, or waiting for it. */
void lock_file_leave_request(struct lock_file *lock_file, struct key key);
bool lock_file_request_is_awaited(const struct lock_file *lock_file, struct key key);

/* A slot, or NO_SLOT. With `even_if_held`, one that only another daemon holds will do. */
int lock_file_take_slot(struct lock_file *lock_file, uid_t user, bool even_if_held);
void lock_file_leave_slot(struct lock_file *lock_file, uid_t user, int slot);
uint64_t lock_file_count_slots_elsewhere(const struct lock_file *lock_file, uid_t user);

/* A claim to the next slot is the slots that its user has, then since when it waits, in
 * milliseconds of the monotonic clock. The lower is the better. */
enum { CLAIM_TIME_BITS = 42 };
#define CLAIM_TIME_MASK ((1ULL << CLAIM_TIME_BITS) - 1)
#define NO_CLAIM (1ULL << 59)

void lock_file_set_claim(struct lock_file *lock_file, uint64_t claim);
/* NO_CLAIM if no other daemon has one better than `bound`. */
uint64_t lock_file_best_claim_elsewhere(const struct lock_file *lock_file, uint64_t bound);
/* By another daemon. */
bool lock_file_slot_is_wanted(const struct lock_file *lock_file);
