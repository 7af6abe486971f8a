#include "proto/listing.h"

#include "util/path.h"

bool listing_path_read(struct span path, struct listing_path *listing) {
    listing->kind = path_file_name(path);
    listing->folder = span_of(path.data, path.size - listing->kind.size);
    return span_strip(&listing->kind, LISTING_NAME) &&
           (listing->kind.size == 0 || listing->kind.data[0] == '.');
}

/* A file system can open names that it does not list: ".zfs" and ".snapshot", other normal forms
 * of Unicode, and on FAT and SMB short names and those with a dot or a space at the end. The
 * client's virtual paths have names that start with "kcache-" or a dot. */
bool listing_covers(struct span name) {
    if (name.size == 0 || name.data[0] == '.' || strchr(". ", name.data[name.size - 1]) ||
        span_starts_with(name, span_text("kcache-")))
        return false;
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        if (byte < ' ' || byte >= '~' || byte == '\\' || byte == ':')
            return false;
    }
    return true;
}

void listing_append_kind(struct buffer *out, struct span name) {
    const char *dot = memrchr(name.data, '.', name.size);
    listing_append_name(out, dot ? span_skip(name, (size_t)(dot - name.data)) : span_text("."));
}

/* This avoids tolower, as the client's locale could differ from the compiler's. */
void listing_append_name(struct buffer *out, struct span name) {
    size_t start = out->size;
    buffer_append(out, name);
    for (size_t i = start; i < out->size; i++) {
        if (out->data[i] >= 'A' && out->data[i] <= 'Z')
            out->data[i] += 'a' - 'A';
    }
}
