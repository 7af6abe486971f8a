#include "daemon/build/locks.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

#include "daemon/base/alloc.h"
#include "proto/io.h"

/* docs/store.md has the layout, which daemons of different releases share. */
enum { SLOT_WANTED_BYTE = MOST_SLOTS };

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

static bool is_held_by_another(const struct locks *locks, off_t byte) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(locks->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void locks_open(struct locks *locks, const char *directory, unsigned slot_count) {
    char *path = must_format("%s/locks", directory);
    *locks = (struct locks){.fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600),
                            .slot_count = slot_count,
                            .is_slot_mine = must_alloc(slot_count * sizeof(bool))};
    free(path);
}

void locks_close(struct locks *locks) {
    fd_close(&locks->fd);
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

int locks_take_slot(struct locks *locks, bool even_if_held) {
    for (unsigned slot = 0; slot < locks->slot_count; slot++) {
        if (!locks->is_slot_mine[slot] && (set_lock(locks, slot, F_WRLCK) || even_if_held)) {
            locks->is_slot_mine[slot] = true;
            return (int)slot;
        }
    }
    return NO_SLOT;
}

void locks_leave_slot(struct locks *locks, int slot) {
    if (slot == NO_SLOT)
        return;
    locks->is_slot_mine[slot] = false;
    set_lock(locks, slot, F_UNLCK);
}

void locks_set_slot_wanted(struct locks *locks, bool is_wanted) {
    set_lock(locks, SLOT_WANTED_BYTE, is_wanted ? F_RDLCK : F_UNLCK);
}

bool locks_slot_is_wanted(const struct locks *locks) {
    return is_held_by_another(locks, SLOT_WANTED_BYTE);
}
