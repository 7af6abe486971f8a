#include "daemon/base/file_system.h"

#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

bool file_is_at(int fd, const char *path) {
    struct stat opened, named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

bool folder_is_open_to_others(const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    return (status.st_uid != 0 && status.st_uid != geteuid()) ||
           (status.st_mode & (S_IWGRP | S_IWOTH));
}

uint64_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

uint64_t free_bytes_at(const char *path) {
    struct statfs system;
    return statfs(path, &system) == 0 && system.f_blocks > 0
               ? system.f_bavail * (uint64_t)system.f_bsize
               : UINT64_MAX;
}
