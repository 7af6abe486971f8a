/* The wrappers of the functions that look at files, or change them. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/runs/watcher/record.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-redundant-declaration,bugprone-macro-parentheses):
// the names are glibc's, and its headers declare only some of them

/* Defines a wrapper that calls the real function and then does `after`, which can see `result`. */
#define WRAP(type, name, parameters, arguments, after)                                             \
    EXPORTED type name parameters;                                                                 \
    EXPORTED type name parameters {                                                                \
        type result = REAL(name) arguments;                                                        \
        after;                                                                                     \
        return result;                                                                             \
    }

/* All supported machines have 64 bits, where each function with this suffix is the plain one. */
#define WRAP_64(type, name, parameters, arguments, after)                                          \
    WRAP(type, name, parameters, arguments, after)                                                 \
    WRAP(type, name##64, parameters, arguments, after)

/* A program's own malloc calls open and readlink as it starts, when dlsym must not be called. */
static int open_at(int folder, const char *path, int flags, mode_t mode) {
    int fd = (int)syscall(SYS_openat, folder, path, flags, mode);
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    if ((flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL)))
        record_read(folder, path, fd);
    if (writes)
        record_path(fd >= 0 && (flags & O_EXCL) ? WATCH_CREATE : WATCH_WRITE, folder, path);
    return fd;
}

#define OPEN_WITH_MODE(name, folder, ...)                                                          \
    EXPORTED int name(__VA_ARGS__, int flags, ...) {                                               \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;                         \
        va_end(rest);                                                                              \
        return open_at(folder, path, flags, mode);                                                 \
    }
#define OPEN_WITHOUT_MODE(name, folder, ...)                                                       \
    EXPORTED int name(__VA_ARGS__, int flags);                                                     \
    EXPORTED int name(__VA_ARGS__, int flags) {                                                    \
        return open_at(folder, path, flags, 0);                                                    \
    }

static void record_stream(const char *path, const char *mode, FILE *stream) {
    if (mode[0] == 'r' || (mode[0] == 'a' && strchr(mode, '+')))
        record_read(AT_FDCWD, path, stream ? fileno(stream) : -1);
    if (mode[0] != 'r' || strchr(mode, '+'))
        record_path(WATCH_WRITE, AT_FDCWD, path);
}

static void record_stat(int folder, const char *path, int flags) {
    record_path(flags & AT_SYMLINK_NOFOLLOW ? WATCH_RESOLVE : WATCH_STAT, folder, path);
}

static void record_listing(int fd) {
    record_path(WATCH_LIST, fd, ".");
}

#define STAT(path) record_path(WATCH_STAT, AT_FDCWD, path)
#define RESOLVE(path) record_path(WATCH_RESOLVE, AT_FDCWD, path)
#define CREATE(path) record_path(WATCH_CREATE, AT_FDCWD, path)
#define WRITE(path) record_path(WATCH_WRITE, AT_FDCWD, path)

// clang-format off
OPEN_WITH_MODE(open, AT_FDCWD, const char *path)
OPEN_WITH_MODE(open64, AT_FDCWD, const char *path)
OPEN_WITH_MODE(openat, folder, int folder, const char *path)
OPEN_WITH_MODE(openat64, folder, int folder, const char *path)
OPEN_WITHOUT_MODE(__open_2, AT_FDCWD, const char *path)
OPEN_WITHOUT_MODE(__open64_2, AT_FDCWD, const char *path)
OPEN_WITHOUT_MODE(__openat_2, folder, int folder, const char *path)
OPEN_WITHOUT_MODE(__openat64_2, folder, int folder, const char *path)
WRAP_64(FILE *, fopen, (const char *path, const char *mode), (path, mode), record_stream(path, mode, result))
WRAP_64(FILE *, freopen, (const char *path, const char *mode, FILE *old), (path, mode, old), record_stream(path, mode, result))

WRAP(int, statx, (int folder, const char *path, int flags, unsigned mask, struct statx *out), (folder, path, flags, mask, out), record_stat(folder, path, flags))
WRAP(int, access, (const char *path, int mode), (path, mode), STAT(path))
WRAP(int, eaccess, (const char *path, int mode), (path, mode), STAT(path))
WRAP(int, euidaccess, (const char *path, int mode), (path, mode), STAT(path))
WRAP(int, faccessat, (int folder, const char *path, int mode, int flags), (folder, path, mode, flags), record_stat(folder, path, flags))
WRAP(char *, realpath, (const char *path, char *out), (path, out), RESOLVE(path))
WRAP(char *, __realpath_chk, (const char *path, char *out, size_t room), (path, out, room), RESOLVE(path))
WRAP(char *, canonicalize_file_name, (const char *path), (path), RESOLVE(path))
WRAP(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room), (path, out, size, room), RESOLVE(path))
WRAP(DIR *, opendir, (const char *path), (path), record_path(WATCH_LIST, AT_FDCWD, path))
WRAP(DIR *, fdopendir, (int fd), (fd), record_listing(fd))

WRAP_64(int, creat, (const char *path, mode_t mode), (path, mode), WRITE(path))
WRAP_64(int, mkstemp, (char *path), (path), CREATE(path))
WRAP_64(int, mkstemps, (char *path, int suffix), (path, suffix), CREATE(path))
WRAP_64(int, mkostemp, (char *path, int flags), (path, flags), CREATE(path))
WRAP(char *, mkdtemp, (char *path), (path), WRITE(path))
WRAP(int, mkdir, (const char *path, mode_t mode), (path, mode), WRITE(path))
WRAP(int, rmdir, (const char *path), (path), WRITE(path))
WRAP(int, chmod, (const char *path, mode_t mode), (path, mode), WRITE(path))
WRAP(int, symlink, (const char *target, const char *path), (target, path), WRITE(path))
WRAP(int, link, (const char *from, const char *to), (from, to), (WRITE(from), WRITE(to)))
WRAP(int, rename, (const char *from, const char *to), (from, to), (WRITE(from), WRITE(to)))
WRAP(int, unlinkat, (int folder, const char *path, int flags), (folder, path, flags), record_path(WATCH_WRITE, folder, path))
WRAP(int, fchdir, (int fd), (fd), record_new_workdir())
// clang-format on

/* Programs that were built before glibc 2.33 call __xstat and its kin in place of stat. dlsym finds
 * only one of the two families in any release, so neither wrapper calls the real function. */
#define STAT_WRAPPER(name, at, flags, ...)                                                         \
    EXPORTED int name(__VA_ARGS__);                                                                \
    EXPORTED int name(__VA_ARGS__) {                                                               \
        int result = (int)syscall(SYS_newfstatat, at, path, out, flags);                           \
        record_stat(at, path, flags);                                                              \
        return result;                                                                             \
    }
#define STAT_WRAPPERS(name, old_name, at, flags, ...)                                              \
    STAT_WRAPPER(name, at, flags, __VA_ARGS__)                                                     \
    STAT_WRAPPER(old_name, at, flags, __attribute__((unused)) int version, __VA_ARGS__)

// clang-format off
STAT_WRAPPERS(stat, __xstat, AT_FDCWD, 0, const char *path, struct stat *out)
STAT_WRAPPERS(stat64, __xstat64, AT_FDCWD, 0, const char *path, struct stat64 *out)
STAT_WRAPPERS(lstat, __lxstat, AT_FDCWD, AT_SYMLINK_NOFOLLOW, const char *path, struct stat *out)
STAT_WRAPPERS(lstat64, __lxstat64, AT_FDCWD, AT_SYMLINK_NOFOLLOW, const char *path, struct stat64 *out)
STAT_WRAPPERS(fstatat, __fxstatat, folder, flags, int folder, const char *path, struct stat *out, int flags)
STAT_WRAPPERS(fstatat64, __fxstatat64, folder, flags, int folder, const char *path, struct stat64 *out, int flags)
// clang-format on

EXPORTED ssize_t readlinkat(int folder, const char *path, char *out, size_t size) {
    record_path(WATCH_RESOLVE, folder, path);
    return syscall(SYS_readlinkat, folder, path, out, size);
}

EXPORTED ssize_t readlink(const char *path, char *out, size_t size) {
    return readlinkat(AT_FDCWD, path, out, size);
}

EXPORTED int chdir(const char *path) {
    RESOLVE(path);
    record_new_workdir();
    return REAL(chdir)(path);
}

/* The launcher reads nvcc's preprocessed sources and PTX afterwards, to see where the names of
 * folders have gone. It removes the run's temporary folder itself. */
static bool is_kept(const char *path) {
    const char *folder = find_variable("TMPDIR"), *extension = strrchr(path, '.');
    return watched_program() == PROGRAM_NVCC && folder && extension &&
           span_starts_with(span_text(path), span_text(folder)) &&
           (strcmp(extension, ".ii") == 0 || strcmp(extension, ".ptx") == 0);
}

EXPORTED int unlink(const char *path) {
    WRITE(path);
    return is_kept(path) ? 0 : REAL(unlink)(path);
}

EXPORTED int remove(const char *path) {
    WRITE(path);
    return is_kept(path) ? 0 : REAL(remove)(path);
}

/* The launcher collects the output in files, and compilers colour it only for a terminal. */
EXPORTED int isatty(int fd) {
    struct watch_log *log = watch_log();
    struct stat status;
    if (log && syscall(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH) == 0) {
        for (size_t i = 0; i < COUNT_OF(log->terminals); i++) {
            if (status.st_ino == log->terminals[i].inode &&
                status.st_dev == log->terminals[i].device)
                return 1;
        }
    }
    return REAL(isatty)(fd);
}

// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name,readability-redundant-declaration,bugprone-macro-parentheses)
