#include "daemon/build/locks.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#include "daemon/base/alloc.h"
#include "daemon/base/file_system.h"
#include "proto/io.h"

/* docs/store.md has the layout, which daemons of different releases share. */
enum { SLOT_WANTED_BYTE = MOST_SLOTS };

static off_t user_slot_byte(uid_t user, int slot) {
    return (off_t)(1ULL << 48 | (uint64_t)user * MOST_SLOTS) + slot;
}

static off_t claim_byte(uint64_t claim) {
    return (off_t)((1ULL << 60) + claim);
}

static off_t request_byte(struct key key) {
    uint64_t bits;
    memcpy(&bits, key.bytes, sizeof bits);
    return (off_t)(1ULL << 62 | (be64toh(bits) >> 4) << 1);
}

static off_t awaited_byte(struct key key) {
    return request_byte(key) + 1;
}

/* Only another holder is a refusal: a file system without locks must not stop compiles. */
static bool set_lock(const struct locks *locks, off_t byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(locks->fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

struct stretch {
    off_t start, end;
};

/* Some part of `within` that another daemon has locked; empty if there is none. */
static struct stretch find_held(const struct locks *locks, struct stretch within) {
    struct flock lock = {.l_type = F_WRLCK,
                         .l_whence = SEEK_SET,
                         .l_start = within.start,
                         .l_len = within.end - within.start};
    if (lock.l_len <= 0 || fcntl(locks->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return (struct stretch){0};
    off_t end = lock.l_start + lock.l_len;
    return (struct stretch){lock.l_start > within.start ? lock.l_start : within.start,
                            lock.l_len > 0 && end < within.end ? end : within.end};
}

static bool is_held_by_another(const struct locks *locks, off_t byte) {
    return find_held(locks, (struct stretch){byte, byte + 1}).end > 0;
}

void locks_open(struct locks *locks, const char *directory, unsigned slot_count) {
    *locks = (struct locks){.path = must_format("%s/locks", directory),
                            .fd = -1,
                            .slot_count = slot_count,
                            .is_slot_mine = must_alloc(slot_count * sizeof(bool))};
    locks_refresh(locks);
}

void locks_refresh(struct locks *locks) {
    if (file_is_at(locks->fd, locks->path))
        return;
    fd_close(&locks->fd);
    locks->fd = open(locks->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    locks->claim = NO_CLAIM;
}

void locks_close(struct locks *locks) {
    fd_close(&locks->fd);
    free(locks->path);
    free(locks->is_slot_mine);
}

bool locks_take_request(struct locks *locks, struct key key) {
    bool is_taken = set_lock(locks, request_byte(key), F_WRLCK);
    set_lock(locks, awaited_byte(key), is_taken ? F_UNLCK : F_RDLCK);
    return is_taken;
}

void locks_leave_request(struct locks *locks, struct key key) {
    set_lock(locks, request_byte(key), F_UNLCK);
    set_lock(locks, awaited_byte(key), F_UNLCK);
}

bool locks_request_is_awaited(const struct locks *locks, struct key key) {
    return is_held_by_another(locks, awaited_byte(key));
}

int locks_take_slot(struct locks *locks, uid_t user, bool even_if_held) {
    for (int slot = 0; slot < (int)locks->slot_count; slot++) {
        if (!locks->is_slot_mine[slot] && (set_lock(locks, slot, F_WRLCK) || even_if_held)) {
            locks->is_slot_mine[slot] = true;
            set_lock(locks, user_slot_byte(user, slot), F_RDLCK);
            return slot;
        }
    }
    return NO_SLOT;
}

void locks_leave_slot(struct locks *locks, uid_t user, int slot) {
    locks->is_slot_mine[slot] = false;
    set_lock(locks, user_slot_byte(user, slot), F_UNLCK);
    set_lock(locks, slot, F_UNLCK);
}

// NOLINTNEXTLINE(misc-no-recursion): the kernel names any one lock, which splits the range in two
static uint64_t count_held(const struct locks *locks, struct stretch within) {
    struct stretch held = find_held(locks, within);
    return held.end == 0 ? 0
                         : count_held(locks, (struct stretch){within.start, held.start}) +
                               (uint64_t)(held.end - held.start) +
                               count_held(locks, (struct stretch){held.end, within.end});
}

uint64_t locks_count_slots_elsewhere(const struct locks *locks, uid_t user) {
    return count_held(locks,
                      (struct stretch){user_slot_byte(user, 0), user_slot_byte(user, MOST_SLOTS)});
}

void locks_set_claim(struct locks *locks, uint64_t claim) {
    if (claim == locks->claim)
        return;
    set_lock(locks, SLOT_WANTED_BYTE, claim == NO_CLAIM ? F_UNLCK : F_RDLCK);
    if (claim != NO_CLAIM)
        set_lock(locks, claim_byte(claim), F_RDLCK);
    set_lock(locks, claim_byte(locks->claim), F_UNLCK);
    locks->claim = claim;
}

uint64_t locks_best_claim_elsewhere(const struct locks *locks, uint64_t bound) {
    uint64_t best = NO_CLAIM;
    for (struct stretch held;
         (held = find_held(locks, (struct stretch){claim_byte(0), claim_byte(bound)})).end > 0;)
        best = bound = (uint64_t)(held.start - claim_byte(0));
    return best;
}

bool locks_slot_is_wanted(const struct locks *locks) {
    return is_held_by_another(locks, SLOT_WANTED_BYTE);
}
