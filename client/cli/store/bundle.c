#include "client/cli/store/bundle.h"

#include <endian.h>
#include <errno.h>
#include <unistd.h>

#include "proto/limits.h"
#include "proto/wire.h"
#include "util/io.h"

#define MAGIC "kcbundle"
enum { BUNDLE_FORMAT = 1 };

struct header {
    char magic[sizeof MAGIC - 1];
    uint64_t format;
};

struct trailer {
    uint64_t count;
    XXH128_canonical_t checksum; /* of every byte before it */
};

void bundle_writer_free(struct bundle_writer *writer) {
    XXH3_freeState(writer->checksum);
    writer->checksum = NULL;
}

static int put(struct bundle_writer *writer, struct span bytes) {
    XXH3_128bits_update(writer->checksum, bytes.data, bytes.size);
    writer->bytes += bytes.size;
    return fd_write_all(writer->fd, bytes);
}

static int begin(struct bundle_writer *writer) {
    struct header header = {.format = htole64(BUNDLE_FORMAT)};
    if (writer->checksum)
        return 0;
    if (!(writer->checksum = XXH3_createState()))
        return -ENOMEM;
    XXH3_128bits_reset(writer->checksum);
    memcpy(header.magic, MAGIC, sizeof header.magic);
    return put(writer, span_of(&header, sizeof header));
}

int bundle_add(struct bundle_writer *writer, struct span entries) {
    if (entries.size == 0)
        return 0;
    int result = begin(writer);
    writer->count += wire_list_count(entries);
    return result < 0 ? result : put(writer, entries);
}

int bundle_start_over(struct bundle_writer *writer) {
    if (writer->bytes > 0 && (lseek(writer->fd, 0, SEEK_SET) < 0 || ftruncate(writer->fd, 0) < 0))
        return -errno;
    bundle_writer_free(writer);
    writer->count = writer->bytes = 0;
    return 0;
}

int bundle_finish(struct bundle_writer *writer) {
    struct trailer trailer = {.count = htole64(writer->count)};
    int result = begin(writer);
    if (result == 0)
        result = put(writer, span_of(&trailer.count, sizeof trailer.count));
    if (result < 0)
        return result;
    XXH128_canonicalFromHash(&trailer.checksum, XXH3_128bits_digest(writer->checksum));
    return put(writer, span_of(&trailer.checksum, sizeof trailer.checksum));
}

bool bundle_starts(struct span bytes) {
    return span_starts_with(bytes, span_text(MAGIC));
}

/* Returns the padded size of the list item at `start`, or 0 if it is no item with a zstd frame. */
static uint64_t size_of_entry(const char *start) {
    static const char item[] = {0, 0, 2, 0}, zstd[] = {0x28, (char)0xb5, 0x2f, (char)0xfd};
    enum { SIZE_AT = 4, FRAME_AT = 8, ALIGNMENT = 8 };
    uint32_t size;
    memcpy(&size, start + SIZE_AT, sizeof size);
    size = le32toh(size);
    if (memcmp(start, item, sizeof item) != 0 || size > LIMIT_BUNDLED_BYTES ||
        memcmp(start + FRAME_AT, zstd, sizeof zstd) != 0)
        return 0;
    return FRAME_AT + (size / ALIGNMENT + 1ULL) * ALIGNMENT;
}

/* Interprets `scanner->start` once it is full. Returns false for a wrong header. */
static bool take_start(struct bundle_scanner *scanner) {
    struct header header;
    _Static_assert(sizeof header == sizeof scanner->start, "the header is read in one step");
    scanner->start_size = 0;
    if (!scanner->is_past_header) {
        memcpy(&header, scanner->start, sizeof header);
        scanner->is_past_header = true;
        return bundle_starts(span_of(&header, sizeof header)) &&
               le64toh(header.format) == BUNDLE_FORMAT;
    }
    uint64_t size = size_of_entry(scanner->start);
    if (size > 0)
        scanner->to_skip = size - sizeof scanner->start;
    else
        scanner->trailing = sizeof scanner->start;
    return true;
}

bool bundle_scan(struct bundle_scanner *scanner, struct span bytes) {
    while (bytes.size > 0 && scanner->trailing == 0) {
        size_t skipped = scanner->to_skip < bytes.size ? scanner->to_skip : bytes.size;
        scanner->to_skip -= skipped;
        bytes = span_skip(bytes, skipped);
        for (; bytes.size > 0 && scanner->start_size < sizeof scanner->start;
             bytes = span_skip(bytes, 1))
            scanner->start[scanner->start_size++] = bytes.data[0];
        if (scanner->start_size == sizeof scanner->start && !take_start(scanner))
            return false;
    }
    scanner->trailing += bytes.size;
    return scanner->trailing <= sizeof(struct trailer);
}

const char *bundle_read(struct span file, struct bundle *bundle) {
    static const char damaged[] = "is damaged or cut short; copy it again, as a binary file";
    struct header header;
    struct trailer trailer;
    XXH128_canonical_t checksum;
    if (!bundle_starts(file))
        return "is not a kcache bundle; give a file that kcache export wrote, and decompress it "
               "first if it was compressed";
    if (file.size < sizeof header + sizeof trailer)
        return damaged;
    memcpy(&header, file.data, sizeof header);
    memcpy(&trailer, file.data + file.size - sizeof trailer, sizeof trailer);
    if (le64toh(header.format) != BUNDLE_FORMAT)
        return "is from a newer kcache, or damaged; upgrade kcache, or copy it again";
    XXH128_canonicalFromHash(&checksum, XXH3_128bits(file.data, file.size - sizeof checksum));
    if (memcmp(&checksum, &trailer.checksum, sizeof checksum) != 0)
        return damaged;
    *bundle = (struct bundle){
        span_of(file.data + sizeof header, file.size - sizeof header - sizeof trailer), 0};
    struct span rest = bundle->entries, entry;
    for (; wire_list_next(&rest, &entry); bundle->count++) {
        if (entry.size > LIMIT_BUNDLED_BYTES)
            return damaged;
    }
    return rest.size == 0 && bundle->count == le64toh(trailer.count) ? NULL : damaged;
}
