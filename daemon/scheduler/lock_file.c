#include "daemon/scheduler/lock_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#include "daemon/base/alloc.h"
#include "daemon/base/file_system.h"
#include "util/io.h"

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
static bool set_lock(const struct lock_file *lock_file, off_t byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(lock_file->fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

struct stretch {
    off_t start, end;
};

/* Some part of `within` that another daemon has locked; empty if there is none. */
static struct stretch find_held(const struct lock_file *lock_file, struct stretch within) {
    struct flock lock = {.l_type = F_WRLCK,
                         .l_whence = SEEK_SET,
                         .l_start = within.start,
                         .l_len = within.end - within.start};
    if (lock.l_len <= 0 || fcntl(lock_file->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return (struct stretch){0};
    off_t end = lock.l_start + lock.l_len;
    return (struct stretch){lock.l_start > within.start ? lock.l_start : within.start,
                            lock.l_len > 0 && end < within.end ? end : within.end};
}

static bool is_held_by_another(const struct lock_file *lock_file, off_t byte) {
    return find_held(lock_file, (struct stretch){byte, byte + 1}).end > 0;
}

void lock_file_open(struct lock_file *lock_file, const char *directory, unsigned slot_count) {
    *lock_file = (struct lock_file){.path = must_format("%s/locks", directory),
                                    .fd = -1,
                                    .slot_count = slot_count,
                                    .is_slot_mine = must_alloc(slot_count * sizeof(bool))};
    lock_file_refresh(lock_file);
}

void lock_file_refresh(struct lock_file *lock_file) {
    if (file_is_at(lock_file->fd, lock_file->path))
        return;
    fd_close(&lock_file->fd);
    lock_file->fd = open(lock_file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    lock_file->claim = NO_CLAIM;
}

void lock_file_close(struct lock_file *lock_file) {
    fd_close(&lock_file->fd);
    free(lock_file->path);
    free(lock_file->is_slot_mine);
}

bool lock_file_take_request(struct lock_file *lock_file, struct key key) {
    bool is_taken = set_lock(lock_file, request_byte(key), F_WRLCK);
    set_lock(lock_file, awaited_byte(key), is_taken ? F_UNLCK : F_RDLCK);
    return is_taken;
}

void lock_file_leave_request(struct lock_file *lock_file, struct key key) {
    set_lock(lock_file, request_byte(key), F_UNLCK);
    set_lock(lock_file, awaited_byte(key), F_UNLCK);
}

bool lock_file_request_is_awaited(const struct lock_file *lock_file, struct key key) {
    return is_held_by_another(lock_file, awaited_byte(key));
}

int lock_file_take_slot(struct lock_file *lock_file, uid_t user, bool even_if_held) {
    for (int slot = 0; slot < (int)lock_file->slot_count; slot++) {
        if (!lock_file->is_slot_mine[slot] &&
            (set_lock(lock_file, slot, F_WRLCK) || even_if_held)) {
            lock_file->is_slot_mine[slot] = true;
            set_lock(lock_file, user_slot_byte(user, slot), F_RDLCK);
            return slot;
        }
    }
    return NO_SLOT;
}

void lock_file_leave_slot(struct lock_file *lock_file, uid_t user, int slot) {
    lock_file->is_slot_mine[slot] = false;
    set_lock(lock_file, user_slot_byte(user, slot), F_UNLCK);
    set_lock(lock_file, slot, F_UNLCK);
}

// NOLINTNEXTLINE(misc-no-recursion): the kernel names any one lock, which splits the range in two
static uint64_t count_held(const struct lock_file *lock_file, struct stretch within) {
    struct stretch held = find_held(lock_file, within);
    return held.end == 0 ? 0
                         : count_held(lock_file, (struct stretch){within.start, held.start}) +
                               (uint64_t)(held.end - held.start) +
                               count_held(lock_file, (struct stretch){held.end, within.end});
}

uint64_t lock_file_count_slots_elsewhere(const struct lock_file *lock_file, uid_t user) {
    return count_held(lock_file,
                      (struct stretch){user_slot_byte(user, 0), user_slot_byte(user, MOST_SLOTS)});
}

void lock_file_set_claim(struct lock_file *lock_file, uint64_t claim) {
    if (claim == lock_file->claim)
        return;
    set_lock(lock_file, SLOT_WANTED_BYTE, claim == NO_CLAIM ? F_UNLCK : F_RDLCK);
    if (claim != NO_CLAIM)
        set_lock(lock_file, claim_byte(claim), F_RDLCK);
    set_lock(lock_file, claim_byte(lock_file->claim), F_UNLCK);
    lock_file->claim = claim;
}

uint64_t lock_file_best_claim_elsewhere(const struct lock_file *lock_file, uint64_t bound) {
    uint64_t best = NO_CLAIM;
    for (struct stretch held;
         (held = find_held(lock_file, (struct stretch){claim_byte(0), claim_byte(bound)})).end > 0;)
        best = bound = (uint64_t)(held.start - claim_byte(0));
    return best;
}

bool lock_file_slot_is_wanted(const struct lock_file *lock_file) {
    return is_held_by_another(lock_file, SLOT_WANTED_BYTE);
}
