/* What the daemon knows of one user's use of the GPU. It lasts as long as the daemon. */
#pragma once

#include <sys/types.h>

#include "daemon/base/alloc.h"
#include "proto/executor.h"
#include "util/list.h"

struct account {
    struct list node;
    uid_t user;
    struct ledger *ledger;
    int ledger_fd;
    bool is_seat_taken[LIMIT_GPU_CLIENTS];
    size_t seats_taken;
    bool is_kept_warm;
    uint64_t past_launches; /* of executors that have ended */
    uint64_t faults;
    char *last_fault;
};

/* Finds it in `accounts`, or adds it. NULL, with errno, if there is no room. */
struct account *account_of(struct list *accounts, uid_t user);
void account_free(struct account *account);

/* False if all are taken. */
bool account_take_seat(struct account *account, uint32_t *index);
/* Drops its charges too. */
void account_free_seat(struct account *account, uint32_t index);

void account_note_fault(struct account *account, const char *description);
