/* Which stamps the library trusts, on file systems that this machine need not have. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/lib/files/stamp.h"
#include "tests/support/scratch.h"
#include "util/file_systems.h"

enum { FS_FAT = 0x4d44, FS_EXFAT = 0x2011bab0, MOUNT_ID_OFFSET = 0x90 };

struct pretence {
    uint32_t type;
    enum { SAME_TIMES, LATER_CTIME, WHOLE_SECONDS } times;
    enum { PLAIN, WITH_BIRTH, IMMUTABLE } traits;
    enum trust expected;
};

static struct pretence pretended;
static uint64_t pretended_mount; /* 0 before Linux 6.8 */
static int statfs_calls;

/* The library is linked into this program, and so calls these. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int statx(int folder, const char *path, int flags, unsigned mask, struct statx *status) {
    int result = (int)syscall(SYS_statx, folder, path, flags, mask, status);
    status->stx_mask = STATX_BASIC_STATS | (pretended_mount ? STATX_UNIQUE_MOUNT : 0) |
                       (pretended.traits == WITH_BIRTH ? mask & STATX_BTIME : 0);
    status->stx_attributes = pretended.traits == IMMUTABLE ? STATX_ATTR_IMMUTABLE : 0;
    status->stx_mtime.tv_sec = 1000;
    status->stx_mtime.tv_nsec = pretended.times == WHOLE_SECONDS ? 0 : 5;
    status->stx_ctime = status->stx_mtime;
    status->stx_ctime.tv_sec += pretended.times == LATER_CTIME;
    memcpy((char *)status + MOUNT_ID_OFFSET, &pretended_mount, sizeof pretended_mount);
    return result;
}

int statfs(const char *path, struct statfs *system) {
    (void)path;
    statfs_calls++;
    *system = (struct statfs){.f_type = pretended.type};
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static struct file_status look_in_mount(uint64_t mount) {
    struct file_status found;
    pretended_mount = mount;
    file_status_get(&found, AT_FDCWD, "a.h", "a.h", &(struct stat_pass){.now_s = 2000});
    return found;
}

TEST(each_file_system_is_trusted_as_the_manual_says) {
    static const struct pretence pretences[] = {
        {FS_EXT4, SAME_TIMES, WITH_BIRTH, TRUST_IN_ANY_MOUNT},
        {FS_EXT4, WHOLE_SECONDS, WITH_BIRTH, TRUST_IN_THIS_MOUNT},
        {FS_ZFS, SAME_TIMES, PLAIN, TRUST_IN_ANY_MOUNT},
        {FS_NFS, SAME_TIMES, PLAIN, TRUST_IN_ANY_MOUNT},
        {FS_NFS, WHOLE_SECONDS, PLAIN, TRUST_NONE},
        {FS_GPFS, SAME_TIMES, PLAIN, TRUST_IN_ANY_MOUNT},
        {FS_LUSTRE, WHOLE_SECONDS, PLAIN, TRUST_IN_ANY_MOUNT},
        {FS_EROFS, SAME_TIMES, IMMUTABLE, TRUST_IN_THIS_MOUNT},
        {FS_SQUASHFS, WHOLE_SECONDS, PLAIN, TRUST_IN_THIS_MOUNT},
        {FS_OVERLAY, SAME_TIMES, WITH_BIRTH, TRUST_IN_ANY_MOUNT},
        {FS_OVERLAY, LATER_CTIME, PLAIN, TRUST_IN_ANY_MOUNT},
        {FS_OVERLAY, SAME_TIMES, IMMUTABLE, TRUST_IN_THIS_MOUNT},
        {FS_OVERLAY, SAME_TIMES, PLAIN, TRUST_NONE},
        {FS_FUSE, LATER_CTIME, WITH_BIRTH, TRUST_NONE},
        {FS_FAT, LATER_CTIME, WITH_BIRTH, TRUST_NONE},
        {FS_EXFAT, SAME_TIMES, WITH_BIRTH, TRUST_NONE},
        {FS_SMB2, LATER_CTIME, WITH_BIRTH, TRUST_NONE},
        {FS_PLAN9, LATER_CTIME, PLAIN, TRUST_NONE},
    };
    write_text("a.h", "int a;");
    for (size_t i = 0; i < COUNT_OF(pretences); i++) {
        pretended = pretences[i];
        struct file_status one = look_in_mount(100 + 2 * i), other = look_in_mount(101 + 2 * i);
        enum trust found = !one.is_trusted ? TRUST_NONE
                           : span_equal(file_status_stamp(&one), file_status_stamp(&other))
                               ? TRUST_IN_ANY_MOUNT
                               : TRUST_IN_THIS_MOUNT;
        if (found != pretended.expected ||
            look_in_mount(0).is_trusted != (found == TRUST_IN_ANY_MOUNT))
            fail_msg("row %zu is trusted wrongly", i);
    }
}

/* On a network each would be a round trip. */
TEST(a_file_system_is_asked_its_type_once) {
    struct stat_pass pass = {.now_s = 2000};
    struct file_status found;
    write_text("a.h", "int a;");
    pretended = (struct pretence){.type = FS_NFS};
    statfs_calls = 0;
    assert_true(look_in_mount(900).is_trusted && look_in_mount(900).is_trusted);
    assert_int_equal(statfs_calls, 1);
    pretended_mount = 0;
    for (int i = 0; i < 3; i++)
        file_status_get(&found, AT_FDCWD, "a.h", "a.h", &pass);
    assert_int_equal(statfs_calls, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_file_system_is_trusted_as_the_manual_says),
        SCRATCH_TEST(a_file_system_is_asked_its_type_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
