#include "daemon/store/generation.h"

#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>
#include <uv.h>

#include "daemon/base/alloc.h"
#include "daemon/base/file_system.h"
#include "proto/io.h"

#define GENERATION_PATH "%s/generation"

/* Random, as two daemons that count at once could both write the same number. */
void generation_advance(const char *directory) {
    char *path = must_format(GENERATION_PATH, directory);
    CLEANUP(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    uint64_t number;
    randombytes_buf(&number, sizeof number);
    fd_write_all(fd, span_of(&number, sizeof number));
    free(path);
}

void generation_open(struct generation *generation, const char *directory) {
    *generation = (struct generation){
        .path = must_format(GENERATION_PATH, directory), .fd = -1, .path_checked_ms = UINT64_MAX};
    if (file_size(generation->path) == 0) /* later the disk may have no block for it */
        generation_advance(directory);
    generation_has_changed(generation);
}

void generation_close(struct generation *generation) {
    fd_close(&generation->fd);
    free(generation->path);
}

bool generation_has_changed(struct generation *generation) {
    uint64_t now_ms = uv_now(uv_default_loop()), before = generation->number;
    /* Walking the path costs a hit more than the read does, and no folder goes in a millisecond. */
    if (now_ms != generation->path_checked_ms && !file_is_at(generation->fd, generation->path)) {
        fd_close(&generation->fd);
        generation->fd = open(generation->path, O_RDONLY | O_CLOEXEC);
    }
    generation->path_checked_ms = now_ms;
    if (pread(generation->fd, &generation->number, sizeof before, 0) != sizeof before)
        generation->number = 0;
    return generation->number != before;
}
