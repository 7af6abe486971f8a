/*
 * How far a file's stamp can be trusted to change with its contents. That rests on the ctime, which
 * no program can set. Many file systems have no ctime, though, and report the mtime in its place,
 * and an image has whatever times its builder chose. docs/caching.md lists the verdicts.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Linux 6.8's request for an id that no other mount has had since the boot. */
enum { STATX_UNIQUE_MOUNT = 0x4000 };

/* 0 before Linux 6.8. */
uint64_t unique_mount_of(const struct statx *status);

enum trust { TRUST_NONE, TRUST_IN_THIS_MOUNT, TRUST_IN_ANY_MOUNT };

/* The file systems that one pass over some paths has met. A device number can go to another file
 * system after an unmount, so this must not outlive the pass. A zeroed one is empty. */
struct known_devices {
    struct known_device {
        uint32_t major, minor;
        int kind;
    } recent[4];
    size_t count;
};

/* `status` is of the regular file or directory at `path`, and was asked for its birth time. */
enum trust trust_in(const char *path, const struct statx *status, struct known_devices *devices);
