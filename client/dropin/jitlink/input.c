#include "client/dropin/jitlink/input.h"

#include <ar.h>
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/input_kind.h"
#include "proto/io.h"

enum { TYPE_PTX = 2, TYPE_LTOIR = 3, TYPE_INDEX = 7 };

enum { COMPARED_AT_ONCE = 256 << 10 };

/* The caller's type is needed for bare bitcode, and for PTX that does not start with its version.
 */
static enum input_kind kind_of(int type, struct span bytes) {
    enum input_kind kind = input_kind_of(bytes);
    if (kind == INPUT_SOURCE && type == TYPE_LTOIR)
        return INPUT_LTOIR;
    return kind == INPUT_SOURCE && type == TYPE_PTX ? INPUT_PTX : kind;
}

enum input_work input_work_of(int type, struct span bytes) {
    enum input_kind kind = kind_of(type, bytes);
    return kind == INPUT_CUBIN ? WORK_NONE : kind == INPUT_LTOIR ? WORK_AT_COMPLETE : WORK_AT_ADD;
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

static int open_regular(const char *path, size_t *size) {
    struct stat status;
    if (!path || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return -1;
    *size = (size_t)status.st_size;
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool input_read_file(const char *path, struct buffer *contents) {
    size_t size = 0;
    CLEANUP(fd_close) int fd = open_regular(path, &size);
    if (fd < 0 || !buffer_reserve(contents, size) || fd_read_all(fd, size, contents) < 0)
        return false;
    buffer_text(contents);
    return true;
}

bool input_file_holds(const char *path, struct span contents) {
    SCOPED_BUFFER(piece);
    size_t size = 0;
    CLEANUP(fd_close) int fd = open_regular(path, &size);
    if (fd < 0 || size != contents.size || !buffer_reserve(&piece, COMPARED_AT_ONCE))
        return false;
    while (contents.size > 0) {
        ssize_t count = read(fd, piece.data, COMPARED_AT_ONCE);
        if (count <= 0 || !span_starts_with(contents, span_of(piece.data, (size_t)count)))
            return false;
        contents = span_skip(contents, (size_t)count);
    }
    return true;
}
