#include "proto/cuda/build_id.h"

#include <dlfcn.h>
#include <link.h>
#define XXH_INLINE_ALL /* the drop-in links libc alone */
#include <xxhash.h>

#include "util/text.h"

struct search {
    uintptr_t load_address;
    struct buffer *out;
};

static struct span segment_bytes(const struct dl_phdr_info *object, const ElfW(Phdr) * segment) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
    return span_of((const void *)(object->dlpi_addr + segment->p_vaddr), segment->p_filesz);
}

static size_t round_up(size_t size) {
    return (size + 3) & ~(size_t)3;
}

bool build_id_in_notes(struct span notes, struct span *id) {
    ElfW(Nhdr) note;
    while (notes.size >= sizeof note) {
        memcpy(&note, notes.data, sizeof note);
        size_t id_start = sizeof note + round_up(note.n_namesz);
        size_t end = id_start + round_up(note.n_descsz);
        if (end > notes.size)
            break;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz > 0 &&
            span_equal(span_of(notes.data + sizeof note, note.n_namesz), span_of("GNU", 4))) {
            *id = span_of(notes.data + id_start, note.n_descsz);
            return true;
        }
        notes = span_skip(notes, end);
    }
    return false;
}

static int visit_object(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    const struct search *search = data;
    if (object->dlpi_addr != search->load_address)
        return 0;
    const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
    struct span id;
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        if (segment->p_type == PT_NOTE && build_id_in_notes(segment_bytes(object, segment), &id)) {
            text_append_hex(search->out, id);
            return 1;
        }
    }
    XXH128_hash_t digest = {0};
    for (const ElfW(Phdr) *segment = first; segment < end; segment++) {
        struct span bytes = segment_bytes(object, segment);
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
            digest = XXH3_128bits_withSeed(bytes.data, bytes.size, digest.low64);
    }
    text_append_hex(search->out, span_of(&digest, sizeof digest));
    return 1;
}

void build_id_append(struct buffer *out, void *library) {
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) == 0)
        dl_iterate_phdr(visit_object, &(struct search){map->l_addr, out});
}
