/* Real file systems whose times say nothing of an edit, and mounts that replace one another. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "client/lib/files/stamp.h"
#include "tests/support/daemon.h"
#include "tests/support/toolkits.h"
#include "util/file_systems.h"

static void skip_without(bool is_there, const char *need) {
    if (is_there)
        return;
    print_message("skipped: this needs %s\n", need);
    skip();
}

/* Mounts are this process's and its children's alone. */
static void enter_own_mounts(void) {
    skip_without(unshare(CLONE_NEWNS) == 0 &&
                     mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0,
                 "root");
}

static void unmount(void *path) {
    while (umount2(path, MNT_DETACH) == 0) {
    }
}

static void make_mount_point(const char *name) {
    assert_int_equal(mkdir(name, 0755), 0);
    at_end(unmount, (void *)scratch_path(name));
}

static bool shell(const char *script) {
    return run(WORDS("sh", "-ec", script))->status == 0;
}

/* Every version has the same size and mtime, as after cp -p. */
static void write_mark(const char *folder, int mark) {
    const struct timespec times[] = {{1600000000, 123456789}, {1600000000, 123456789}};
    const char *path = text("%s/mark.h", folder);
    write_text(path, text("#define MARK %d\n", mark));
    assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
}

static bool has_mark(kcache_client *client, const char *folder, int mark) {
    const char *source = "#include <mark.h>\n__global__ void k(int *p) { *p = MARK; }\n";
    const kcache_module *module =
        must_compile(client, request_for(source, folder ? WORDS(text("-I%s", folder)) : NULL));
    return strstr(output_of(module, KCACHE_OUTPUT_PTX).data, text(" %d;", mark));
}

static bool is_trusted(const char *path) {
    struct file_status found;
    file_status_get(&found, AT_FDCWD, path, path, &(struct stat_pass){.now_s = time(NULL) + 60});
    return found.is_trusted;
}

static bool has_unique_mounts(void) {
    struct statx status;
    return statx(AT_FDCWD, ".", 0, STATX_UNIQUE_MOUNT, &status) == 0 && unique_mount_of(&status);
}

static bool is_on_fuse(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_type == FS_FUSE;
}

static void mount_overlay(const char *lower) {
    skip_without(shell(text("mkdir -p empty; mount -t overlay -o lowerdir=%s:empty x over", lower)),
                 "overlayfs");
}

TEST(an_edit_is_seen_where_the_ctime_is_a_copy_of_the_mtime) {
    enter_own_mounts();
    skip_without(access("/dev/fuse", W_OK) == 0 && shell("bindfs --version"), "FUSE and bindfs");
    write_mark("behind", 7001);
    make_mount_point("fuse");
    make_mount_point("over");
    process_start(
        WORDS("bindfs", "-f", "--no-allow-other", "--ctime-from-mtime", "behind", "fuse"));
    WAIT_UNTIL(is_on_fuse("fuse"));
    mount_overlay("fuse");
    struct daemon *daemon = daemon_start("a", NULL);
    assert_true(has_mark(daemon->client, "fuse", 7001) && has_mark(daemon->client, "over", 7001));
    write_mark("behind", 7002);
    assert_true(has_mark(daemon->client, "fuse", 7002) && has_mark(daemon->client, "over", 7002));
}

/* `build` makes the image $2 of the folder $1. */
static void swap_images(const char *build) {
    enter_own_mounts();
    make_mount_point("image");
    make_mount_point("over");
    struct daemon *daemon = daemon_start("a", NULL);
    for (int mark = 7001; mark <= 7002; mark++) {
        write_mark("tree", mark);
        skip_without(shell(text("set -- tree %d.img; %s; mount -o ro $2 image", mark, build)),
                     build);
        mount_overlay("image");
        assert_true(has_mark(daemon->client, "image", mark));
        assert_true(has_mark(daemon->client, "over", mark));
        assert_int_equal(is_trusted("image/mark.h"), has_unique_mounts());
        assert_true(umount("over") == 0 && umount("image") == 0);
    }
}

TEST(one_erofs_image_in_place_of_another_is_seen) {
    swap_images("mkfs.erofs $2 $1");
}

TEST(one_squashfs_image_in_place_of_another_is_seen) {
    swap_images("mksquashfs $1 $2");
}

TEST(a_containers_overlay_keeps_its_stamps) {
    enter_own_mounts();
    make_mount_point("layers");
    make_mount_point("over");
    assert_int_equal(mount("tmpfs", "layers", "tmpfs", 0, NULL), 0);
    write_mark("layers/lower", 7001);
    mount_overlay("layers/lower");
    assert_true(is_trusted("over/mark.h"));
}

static void disconnect(void *client) {
    kcache_disconnect(client);
}

TEST(a_mount_over_the_toolkit_is_seen) {
    kcache_client *repeating = NULL;
    enter_own_mounts();
    make_toolkit(real_library(), "cuda/lib64", "cuda/include", 7001);
    at_end(unmount, (void *)scratch_path("cuda/include"));
    make_mount_point("unrelated");
    write_mark("other", 7002);
    struct daemon *daemon = daemon_start("a", WORDS("--toolkit", "cuda"));
    assert_ok(kcache_connect(NULL, &repeating));
    at_end(disconnect, repeating);
    assert_true(has_mark(repeating, NULL, 7001));

    assert_int_equal(mount("tmpfs", "unrelated", "tmpfs", 0, NULL), 0);
    assert_true(has_mark(daemon->client, NULL, 7001));
    assert_int_equal(occurrences(read_bytes(daemon->process->err_path).data, "compiling with"), 1);

    assert_int_equal(mount("other", "cuda/include", NULL, MS_BIND, NULL), 0);
    assert_true(has_mark(daemon->client, NULL, 7002) && has_mark(repeating, NULL, 7002));
    assert_int_equal(umount("cuda/include"), 0);
    WAIT_UNTIL(has_mark(repeating, NULL, 7001));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_edit_is_seen_where_the_ctime_is_a_copy_of_the_mtime),
        SCRATCH_TEST(one_erofs_image_in_place_of_another_is_seen),
        SCRATCH_TEST(one_squashfs_image_in_place_of_another_is_seen),
        SCRATCH_TEST(a_containers_overlay_keeps_its_stamps),
        SCRATCH_TEST(a_mount_over_the_toolkit_is_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
