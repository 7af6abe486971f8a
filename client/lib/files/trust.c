#include "client/lib/files/trust.h"

#include <stdatomic.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "util/file_systems.h"
#include "util/span.h"

enum kind {
    KIND_UNKNOWN, /* FUSE, FAT, SMB, /proc and all others that kind_of_type lacks */
    KIND_LOCAL,   /* this kernel keeps the ctime */
    KIND_SERVED,  /* a server keeps the ctime */
    KIND_SERVED_IN_SECONDS,
    KIND_IMAGE,
    KIND_OVERLAY,
    KIND_BITS = 3
};

static enum kind kind_of_type(uint32_t type) {
    if (type == FS_BCACHEFS || type == FS_BTRFS || type == FS_EXT4 || type == FS_F2FS ||
        type == FS_RAMFS || type == FS_TMPFS || type == FS_XFS || type == FS_ZFS)
        return KIND_LOCAL;
    if (type == FS_CEPH || type == FS_GPFS || type == FS_NFS || type == FS_WEKA)
        return KIND_SERVED;
    if (type == FS_LUSTRE)
        return KIND_SERVED_IN_SECONDS;
    if (type == FS_EROFS || type == FS_SQUASHFS)
        return KIND_IMAGE;
    return type == FS_OVERLAY ? KIND_OVERLAY : KIND_UNKNOWN;
}

uint64_t unique_mount_of(const struct statx *status) {
    enum { MOUNT_ID_OFFSET = 0x90 }; /* older headers lack the field */
    uint64_t mount = 0;
    if (status->stx_mask & STATX_UNIQUE_MOUNT)
        memcpy(&mount, (const char *)status + MOUNT_ID_OFFSET, sizeof mount);
    return mount;
}

/* False if the path has come to lead to another file system since `status` was taken. */
static bool ask_kernel(const char *path, const struct statx *status, enum kind *kind) {
    struct statfs system;
    struct stat after;
    if (statfs(path, &system) < 0 || stat(path, &after) < 0 ||
        after.st_dev != makedev(status->stx_dev_major, status->stx_dev_minor))
        return false;
    *kind = kind_of_type((uint32_t)system.f_type);
    return true;
}

/* A unique mount id never goes to another file system, so all threads share this cache. Each slot
 * holds an id and its kind in one word. */
static enum kind kind_by_mount(const char *path, const struct statx *status, uint64_t mount) {
    static _Atomic uint64_t slots[61];
    _Atomic uint64_t *slot = &slots[mount % COUNT_OF(slots)];
    uint64_t known = atomic_load_explicit(slot, memory_order_relaxed);
    enum kind kind = KIND_UNKNOWN;
    if (known >> KIND_BITS == mount)
        return (enum kind)(known & ((1U << KIND_BITS) - 1));
    if (ask_kernel(path, status, &kind))
        atomic_store_explicit(slot, mount << KIND_BITS | kind, memory_order_relaxed);
    return kind;
}

static enum kind kind_by_device(const char *path, const struct statx *status,
                                struct known_devices *devices) {
    enum kind kind = KIND_UNKNOWN;
    for (size_t i = 0; i < devices->count && i < COUNT_OF(devices->recent); i++) {
        const struct known_device *known = &devices->recent[i];
        if (known->major == status->stx_dev_major && known->minor == status->stx_dev_minor)
            return (enum kind)known->kind;
    }
    if (ask_kernel(path, status, &kind))
        devices->recent[devices->count++ % COUNT_OF(devices->recent)] =
            (struct known_device){status->stx_dev_major, status->stx_dev_minor, (int)kind};
    return kind;
}

/* Tools that build an ext4 or Btrfs image write whole seconds, often the same in every build. */
static enum trust trust_in_local(const struct statx *status) {
    return status->stx_ctime.tv_nsec != 0 ? TRUST_IN_ANY_MOUNT : TRUST_IN_THIS_MOUNT;
}

static bool has_ctime_after_mtime(const struct statx *status) {
    struct statx_timestamp ctime = status->stx_ctime, mtime = status->stx_mtime;
    return ctime.tv_sec != mtime.tv_sec ? ctime.tv_sec > mtime.tv_sec
                                        : ctime.tv_nsec > mtime.tv_nsec;
}

/* An overlay passes on the times of the layer that has the file, and does not say what that layer
 * is. Local file systems show themselves by a birth time or by a ctime that differs from the mtime,
 * and EROFS by calling its files immutable. Squashfs cannot be told from FUSE. */
static enum trust trust_in_overlay(const struct statx *status) {
    if (!(status->stx_mask & STATX_BTIME) && !has_ctime_after_mtime(status))
        return status->stx_attributes & STATX_ATTR_IMMUTABLE ? TRUST_IN_THIS_MOUNT : TRUST_NONE;
    /* A directory has its top layer's times, and another mount may have other layers beneath. */
    return S_ISDIR(status->stx_mode) ? TRUST_IN_THIS_MOUNT : trust_in_local(status);
}

enum trust trust_in(const char *path, const struct statx *status, struct known_devices *devices) {
    uint64_t mount = unique_mount_of(status);
    if (!(status->stx_mask & STATX_CTIME))
        return TRUST_NONE;
    switch (mount ? kind_by_mount(path, status, mount) : kind_by_device(path, status, devices)) {
    case KIND_LOCAL:
        return trust_in_local(status);
    case KIND_SERVED: /* whole seconds suggest that the server exports an image, or FAT */
        return status->stx_ctime.tv_nsec != 0 ? TRUST_IN_ANY_MOUNT : TRUST_NONE;
    case KIND_SERVED_IN_SECONDS:
        return TRUST_IN_ANY_MOUNT;
    case KIND_IMAGE:
        return TRUST_IN_THIS_MOUNT;
    case KIND_OVERLAY:
        return trust_in_overlay(status);
    default:
        return TRUST_NONE;
    }
}
