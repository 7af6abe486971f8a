#include "client/dropin/jitlink/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/io.h"

/* The file is laid over a run of zeros that is one byte longer, which supplies the NUL. */
static bool map(struct input_file *file, int fd, size_t size) {
    void *zeros = mmap(NULL, size + 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return false;
    *file = (struct input_file){.bytes = span_of(zeros, size), .is_mapped = true};
    return mmap(zeros, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) != MAP_FAILED;
}

bool input_file_open(struct input_file *file, const char *path) {
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    size_t size = (size_t)status.st_size;
    if (size >= LARGE_INPUT_BYTES)
        return map(file, fd, size);
    if (!buffer_reserve(&file->copy, size) || fd_read_all(fd, size, &file->copy) < 0)
        return false;
    file->bytes = span_of(buffer_text(&file->copy), file->copy.size);
    return true;
}

void input_file_close(struct input_file *file) {
    if (file->is_mapped)
        munmap((void *)file->bytes.data, file->bytes.size + 1);
    buffer_free(&file->copy);
    *file = (struct input_file){0};
}
