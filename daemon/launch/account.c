#include "daemon/launch/account.h"

#include <sys/mman.h>

#include "proto/ring.h"

struct account *account_of(struct list *accounts, uid_t user) {
    list_for_each (item, accounts) {
        struct account *account = CONTAINER_OF(item, struct account, node);
        if (account->user == user)
            return account;
    }
    CLEANUP(fd_close) int fd = shared_memory_create("kcache-ledger", sizeof(struct ledger));
    struct ledger *ledger = fd < 0 ? NULL : shared_memory_map(fd, sizeof *ledger, NULL, 0);
    if (!ledger)
        return NULL;
    struct account *account = must_alloc(sizeof *account);
    *account = (struct account){.user = user, .ledger = ledger, .ledger_fd = fd_take(&fd)};
    list_append(accounts, &account->node);
    return account;
}

void account_free(struct account *account) {
    munmap(account->ledger, sizeof *account->ledger);
    fd_close(&account->ledger_fd);
    free(account->last_fault);
    free(account);
}

bool account_take_seat(struct account *account, uint32_t *index) {
    bool *vacant = memchr(account->is_seat_taken, false, sizeof account->is_seat_taken);
    if (!vacant)
        return false;
    *vacant = true;
    *index = (uint32_t)(vacant - account->is_seat_taken);
    account->seats_taken++;
    return true;
}

void account_free_seat(struct account *account, uint32_t index) {
    for (size_t kind = 0; kind < CHARGES; kind++)
        account->ledger->seats[kind][index] = 0;
    account->is_seat_taken[index] = false;
    account->seats_taken--;
}

void account_note_fault(struct account *account, const char *description) {
    account->faults++;
    free(account->last_fault);
    account->last_fault = must_copy(span_text(description));
}
