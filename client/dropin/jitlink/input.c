#include "client/dropin/jitlink/input.h"

#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/cuda/input_kind.h"
#include "util/io.h"

enum { TYPE_PTX = 2, TYPE_LTOIR = 3, TYPE_INDEX = 7 };

/* The caller's type is needed for bare bitcode, and for PTX that does not start with .version. */
static enum input_kind kind_of(int type, struct span bytes) {
    enum input_kind kind = input_kind_of(bytes);
    if (kind == INPUT_SOURCE && type == TYPE_LTOIR)
        return INPUT_LTOIR;
    return kind == INPUT_SOURCE && type == TYPE_PTX ? INPUT_PTX : kind;
}

/* Adding LTO-IR takes under a millisecond. Adding PTX compiles it, and so may adding a fatbin, an
 * object or an archive, which can hold PTX. A link of cubins takes under a millisecond too, but
 * from sm_100 on it takes tens of milliseconds, some of them in each Add. */
enum input_work input_work_of(int type, struct span bytes, const char *arch) {
    enum { FIRST_COSTLY_ARCH = 100 };
    enum input_kind kind = kind_of(type, bytes);
    if (kind == INPUT_CUBIN &&
        strtol(arch + strcspn(arch, "0123456789"), NULL, 10) < FIRST_COSTLY_ARCH)
        return WORK_NONE;
    return kind == INPUT_LTOIR ? WORK_AT_COMPLETE : WORK_AT_ADD;
}

static bool has_range(struct span bytes, uint64_t offset, uint64_t size) {
    return offset <= bytes.size && size <= bytes.size - offset;
}

static bool read_at(struct span bytes, uint64_t offset, void *out, size_t size) {
    if (!has_range(bytes, offset, size))
        return false;
    memcpy(out, bytes.data + offset, size);
    return true;
}

static bool is_whole_elf(struct span bytes) {
    Elf64_Ehdr header;
    Elf64_Shdr section;
    if (!read_at(bytes, 0, &header, sizeof header) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !has_range(bytes, header.e_phoff, (uint64_t)header.e_phnum * header.e_phentsize) ||
        !read_at(bytes, header.e_shoff, &section, sizeof section))
        return false;
    /* A count that is too large for the header is in the first section. */
    uint64_t count = header.e_shnum ? header.e_shnum : section.sh_size;
    for (uint64_t i = 1; i < count; i++) {
        if (!read_at(bytes, header.e_shoff + i * sizeof section, &section, sizeof section))
            return false;
        /* A cubin has section types of its own that take no room in the file, as NOBITS does. */
        bool takes_room = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
        if (takes_room && !has_range(bytes, section.sh_offset, section.sh_size))
            return false;
    }
    return true;
}

static bool is_whole_fatbin(struct span bytes) {
    struct {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t size;
    } header;
    return read_at(bytes, 0, &header, sizeof header) &&
           has_range(bytes, header.header_size, header.size);
}

static bool is_whole_archive(struct span bytes) {
    struct ar_hdr member;
    if (!span_strip(&bytes, ARMAG))
        return false;
    for (uint64_t offset = 0; offset < bytes.size;) {
        if (!read_at(bytes, offset, &member, sizeof member))
            return false;
        char digits[sizeof member.ar_size + 1] = "";
        memcpy(digits, member.ar_size, sizeof member.ar_size);
        uint64_t size = strtoull(digits, NULL, 10);
        if (!has_range(bytes, offset + sizeof member, size))
            return false;
        offset += sizeof member + size + size % 2;
    }
    return true;
}

bool input_is_self_contained(int type, struct span bytes) {
    if (!bytes.data || bytes.size == 0 || type == TYPE_INDEX)
        return false;
    switch (kind_of(type, bytes)) {
    case INPUT_PTX: /* the library too reads one byte past the end, in search of the NUL */
        return bytes.data[bytes.size - 1] == '\0' || bytes.data[bytes.size] == '\0';
    case INPUT_LTOIR:
        return true;
    case INPUT_CUBIN:
    case INPUT_OBJECT:
        return is_whole_elf(bytes);
    case INPUT_FATBIN:
        return is_whole_fatbin(bytes);
    case INPUT_ARCHIVE:
        return is_whole_archive(bytes);
    default:
        return false;
    }
}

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
