/* How far a file's stamp can be trusted to change with its contents. Trust rests on the ctime,
 * which no program can set. But many file systems have no ctime and report the mtime in its place,
 * and a disk image has whatever times its builder chose, so that two images can have equal stamps
 * for different files. docs/caching.md lists the verdict for each file system. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Asks statx for an id that no other mount has had since the boot. Linux has it since 6.8. */
enum { STATX_UNIQUE_MOUNT = 0x4000 };

/* Returns that id, or 0 on an older kernel. */
uint64_t unique_mount_of(const struct statx *status);

enum trust { TRUST_NONE, TRUST_IN_THIS_MOUNT, TRUST_IN_ANY_MOUNT };

/* The file systems that one stat_pass has met. A device number can go to another file system after
 * an unmount, so this must not outlive the pass. A zeroed struct is empty. */
struct known_devices {
    struct known_device {
        uint32_t major, minor;
        int kind;
    } recent[4];
    size_t count;
};

/* `status` describes the regular file or directory at `path`, and was taken with STATX_BTIME. */
enum trust trust_in(const char *path, const struct statx *status, struct known_devices *devices);
