/* What kind of file system a path is on. */
#pragma once

#include <stdint.h>

/* The types that statfs reports. Linux's headers lack the out-of-tree ones. */
#define FS_AFS 0x5346414fU
#define FS_AUTOFS 0x0187U
#define FS_BCACHEFS 0xca451a4eU
#define FS_BEEGFS 0x19830326U
#define FS_BTRFS 0x9123683eU
#define FS_CEPH 0x00c36400U
#define FS_CIFS 0xff534d42U
#define FS_EROFS 0xe0f5e1e2U
#define FS_EXT4 0xef53U /* ext2 and ext3 too */
#define FS_F2FS 0xf2f52010U
#define FS_FUSE 0x65735546U
#define FS_GFS2 0x01161970U
#define FS_GPFS 0x47504653U
#define FS_KAFS 0x6b414653U
#define FS_LUSTRE 0x0bd00bd0U
#define FS_NFS 0x6969U
#define FS_OCFS2 0x7461636fU
#define FS_OVERLAY 0x794c7630U
#define FS_PANFS 0xaad7aaeaU
#define FS_PLAN9 0x01021997U
#define FS_PROC 0x9fa0U
#define FS_RAMFS 0x858458f6U
#define FS_SMB2 0xfe534d42U
#define FS_SQUASHFS 0x73717368U
#define FS_TMPFS 0x01021994U
#define FS_WEKA 0x18031977U
#define FS_XFS 0x58465342U
#define FS_ZFS 0x2fc12fc1U

/* Returns 0 if there is nothing at `path`. */
uint32_t file_system_type(const char *path);

/* Returns a name such as "NFS" if other machines can change what is at `path`; else NULL. */
const char *network_file_system_of(const char *path);

/* The same for an absolute path that need not exist yet, where other machines may run daemons too.
 * A container's root does not count. */
const char *shared_file_system_of(const char *path);
