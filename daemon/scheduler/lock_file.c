#include "daemon/scheduler/lock_file.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#include "daemon/base/file_system.h"
#include "util/alloc.h"
#include "util/io.h"

/* Other releases lock the same bytes, so no offset may change. docs/store.md lists them. */
enum { SLOT_WANTED_BYTE = MOST_SLOTS };

static off_t user_slot_byte(uid_t user, int slot) {
    return (off_t)(1ULL << 48 | (uint64_t)user * MOST_SLOTS) + slot;
}

static off_t rank_byte(uint64_t rank) {
    return (off_t)((1ULL << 60) + rank);
}

static off_t request_byte(struct key key) {
    uint64_t bits;
    memcpy(&bits, key.bytes, sizeof bits);
    return (off_t)(1ULL << 62 | (be64toh(bits) >> 4) << 1);
}

static off_t awaited_byte(struct key key) {
    return request_byte(key) + 1;
}

static off_t pulse_byte(struct key key) {
    return awaited_byte(key_extend(key, span_text("pulse")));
}

static off_t overdue_byte(struct key key) {
    return awaited_byte(key_extend(key, span_text("overdue")));
}

/* False only if another daemon holds the byte. On a file system without locks, compiles go on. */
static bool set_lock(const struct lock_file *file, off_t byte, short type) {
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(file->fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

struct byte_range {
    off_t start, end;
};

/* Returns some part of `within` that another daemon has locked, or an empty range. */
static struct byte_range find_held(const struct lock_file *file, struct byte_range within) {
    struct flock lock = {.l_type = F_WRLCK,
                         .l_whence = SEEK_SET,
                         .l_start = within.start,
                         .l_len = within.end - within.start};
    if (lock.l_len <= 0 || fcntl(file->fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return (struct byte_range){0};
    off_t end = lock.l_start + lock.l_len;
    return (struct byte_range){lock.l_start > within.start ? lock.l_start : within.start,
                               lock.l_len > 0 && end < within.end ? end : within.end};
}

static bool is_held_by_another(const struct lock_file *file, off_t byte) {
    return find_held(file, (struct byte_range){byte, byte + 1}).end > 0;
}

void lock_file_open(struct lock_file *file, const char *directory, unsigned slot_count) {
    assert(slot_count <= MOST_SLOTS);
    *file = (struct lock_file){must_format("%s/locks", directory), -1, .slot_count = slot_count};
    lock_file_refresh(file);
}

void lock_file_refresh(struct lock_file *file) {
    if (file_is_at(file->fd, file->path))
        return;
    fd_close(&file->fd);
    file->fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    file->published_rank = NO_RANK;
}

void lock_file_close(struct lock_file *file) {
    fd_close(&file->fd);
    free(file->path);
}

bool lock_file_take_request(struct lock_file *file, struct key key) {
    bool is_taken = set_lock(file, request_byte(key), F_WRLCK);
    set_lock(file, awaited_byte(key), is_taken ? F_UNLCK : F_RDLCK);
    return is_taken;
}

void lock_file_release_request(struct lock_file *file, struct key key) {
    set_lock(file, request_byte(key), F_UNLCK);
    set_lock(file, awaited_byte(key), F_UNLCK);
}

bool lock_file_request_is_awaited(const struct lock_file *file, struct key key) {
    return is_held_by_another(file, awaited_byte(key));
}

void lock_file_set_pulse(struct lock_file *file, struct key key, bool is_on) {
    set_lock(file, pulse_byte(key), is_on ? F_RDLCK : F_UNLCK);
}

bool lock_file_read_pulse(const struct lock_file *file, struct key key) {
    return is_held_by_another(file, pulse_byte(key));
}

void lock_file_set_overdue(struct lock_file *file, struct key key, bool is_overdue) {
    set_lock(file, overdue_byte(key), is_overdue ? F_RDLCK : F_UNLCK);
}

bool lock_file_is_overdue(const struct lock_file *file, struct key key) {
    return is_held_by_another(file, overdue_byte(key));
}

int lock_file_take_slot(struct lock_file *file, uid_t user, bool even_if_held) {
    for (int slot = 0; slot < (int)file->slot_count; slot++) {
        if (!file->is_slot_mine[slot] && (set_lock(file, slot, F_WRLCK) || even_if_held)) {
            file->is_slot_mine[slot] = true;
            set_lock(file, user_slot_byte(user, slot), F_RDLCK);
            return slot;
        }
    }
    return NO_SLOT;
}

void lock_file_release_slot(struct lock_file *file, uid_t user, int slot) {
    assert(file->is_slot_mine[slot]);
    file->is_slot_mine[slot] = false;
    set_lock(file, user_slot_byte(user, slot), F_UNLCK);
    set_lock(file, slot, F_UNLCK);
}

// NOLINTNEXTLINE(misc-no-recursion): the kernel names any one lock, which splits the range in two
static uint64_t count_held(const struct lock_file *file, struct byte_range within) {
    struct byte_range held = find_held(file, within);
    return held.end == 0 ? 0
                         : count_held(file, (struct byte_range){within.start, held.start}) +
                               (uint64_t)(held.end - held.start) +
                               count_held(file, (struct byte_range){held.end, within.end});
}

uint64_t lock_file_count_slots_elsewhere(const struct lock_file *file, uid_t user) {
    return count_held(
        file, (struct byte_range){user_slot_byte(user, 0), user_slot_byte(user, MOST_SLOTS)});
}

void lock_file_publish_rank(struct lock_file *file, uint64_t rank) {
    if (rank == file->published_rank)
        return;
    set_lock(file, SLOT_WANTED_BYTE, rank == NO_RANK ? F_UNLCK : F_RDLCK);
    if (rank != NO_RANK)
        set_lock(file, rank_byte(rank), F_RDLCK);
    set_lock(file, rank_byte(file->published_rank), F_UNLCK);
    file->published_rank = rank;
}

uint64_t lock_file_best_rank_elsewhere(const struct lock_file *file, uint64_t bound) {
    uint64_t best = NO_RANK;
    for (struct byte_range held;
         (held = find_held(file, (struct byte_range){rank_byte(0), rank_byte(bound)})).end > 0;)
        best = bound = (uint64_t)(held.start - rank_byte(0));
    return best;
}

bool lock_file_slot_is_wanted(const struct lock_file *file) {
    return is_held_by_another(file, SLOT_WANTED_BYTE);
}
