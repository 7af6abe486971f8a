#include "client/runs/launcher/loader_cache.h"

#include <limits.h>

/* Offsets count from this text. Before glibc 2.32, an older form of the cache precedes it. */
#define MAGIC "glibc-ld.so.cache1.1"

struct cache_header {
    char magic[sizeof MAGIC - 1];
    uint32_t entry_count;
    uint32_t unused[6];
};

struct cache_entry {
    uint32_t abi, name_offset, path_offset, unused;
    uint64_t processor;
};

static struct span string_at(struct span cache, uint32_t offset) {
    struct span rest = span_skip(cache, offset < cache.size ? offset : cache.size);
    return span_cut(&rest, '\0');
}

static bool is_wanted(struct span names, struct span name) {
    char slashed[NAME_MAX + sizeof "//"] = "/";
    if (name.size > NAME_MAX)
        return false;
    *(char *)mempcpy(slashed + 1, name.data, name.size) = '/';
    return memmem(names.data, names.size, slashed, name.size + strlen("//")) != NULL;
}

void loader_cache_select(struct span cache, struct span names, struct buffer *out) {
    struct cache_header header;
    struct cache_entry entry;
    const char *start = memmem(cache.data, cache.size, MAGIC, strlen(MAGIC));
    struct span rest = span_skip(cache, start ? (size_t)(start - cache.data) : cache.size);
    if (rest.size >= sizeof header)
        memcpy(&header, rest.data, sizeof header);
    if (rest.size < sizeof header ||
        header.entry_count > (rest.size - sizeof header) / sizeof entry) {
        buffer_append(out, cache);
        return;
    }
    for (size_t i = 0; i < header.entry_count; i++) {
        memcpy(&entry, rest.data + sizeof header + i * sizeof entry, sizeof entry);
        struct span path = string_at(rest, entry.path_offset);
        if (is_wanted(names, string_at(rest, entry.name_offset)))
            buffer_printf(out, "%x %llx %.*s\n", entry.abi, (unsigned long long)entry.processor,
                          SPAN_FORMAT(path));
    }
}
