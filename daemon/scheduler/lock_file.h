/*
 * The daemons of one cache folder agree without talking on who compiles which request, who holds
 * which slot, and who waits. Each such fact is a lock on one byte of the file "locks", which the
 * kernel releases when its holder dies. If the file cannot be opened or locked, every lock is
 * granted and the daemon works alone. "Elsewhere" means in another daemon.
 */
#pragma once

#include <sys/types.h>

#include "daemon/base/digest.h"

enum { MOST_SLOTS = 4096, NO_SLOT = -1, RANK_TIME_BITS = 42 };

/* A waiting user's rank (fair_share.h) has the count of their slots in its high bits, and in its
 * low bits the millisecond of the monotonic clock since which they wait. The lowest goes first. */
#define RANK_TIME_MASK ((1ULL << RANK_TIME_BITS) - 1)
#define NO_RANK (1ULL << 59)

struct lock_file {
    char *path;
    int fd;
    uint64_t published_rank;
    unsigned slot_count;
    bool is_slot_mine[MOST_SLOTS]; /* the kernel would grant this daemon the same lock twice */
};

void lock_file_open(struct lock_file *file, const char *directory, unsigned slot_count);
void lock_file_close(struct lock_file *file);
/* Moves to the new file if the folder was replaced. The locks that were held are then lost. */
void lock_file_refresh(struct lock_file *file);

/* False if another daemon holds the request. That daemon then sees the request as awaited. */
bool lock_file_take_request(struct lock_file *file, struct key key);
/* Stops holding the request, or waiting for it. */
void lock_file_release_request(struct lock_file *file, struct key key);
bool lock_file_request_is_awaited(const struct lock_file *file, struct key key);

/* The holder of a request can switch its pulse on and off, to show that it has not stopped. */
void lock_file_set_pulse(struct lock_file *file, struct key key, bool is_on);
bool lock_file_read_pulse(const struct lock_file *file, struct key key);

/* Tells other daemons to wait no longer for a keyed job, though its holder goes on. */
void lock_file_set_overdue(struct lock_file *file, struct key key, bool is_overdue);
bool lock_file_is_overdue(const struct lock_file *file, struct key key);

/* Returns a slot's number, or NO_SLOT. With `even_if_held`, a slot held elsewhere will do. */
int lock_file_take_slot(struct lock_file *file, uid_t user, bool even_if_held);
void lock_file_release_slot(struct lock_file *file, uid_t user, int slot);
uint64_t lock_file_count_slots_elsewhere(const struct lock_file *file, uid_t user);

/* Tells the other daemons that a user with this rank waits for a slot; with NO_RANK, that none
 * does. */
void lock_file_publish_rank(struct lock_file *file, uint64_t rank);
/* NO_RANK if no other daemon has published a rank that is better than `bound`. */
uint64_t lock_file_best_rank_elsewhere(const struct lock_file *file, uint64_t bound);
/* Whether another daemon waits for a slot. */
bool lock_file_slot_is_wanted(const struct lock_file *file);
