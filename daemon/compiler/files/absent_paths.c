#include "daemon/compiler/files/absent_paths.h"

#include "daemon/compiler/job/text_set.h"
#include "proto/limits.h"
#include "proto/listing.h"
#include "util/alloc.h"
#include "util/path.h"

enum {
    /* CUB, given as a client's headers behind a few folders, misses two or three times a header. */
    ORDINARY_MISSES = 1024,
    ORDINARY_MISSES_PER_FIND = 8,
    MOST_ORDINARY_MISSES = LIMIT_MANIFEST_PATHS / 4,
    MISSES_BEFORE_LISTING = 2,
};

/* The names in one folder that are of one kind, as proto/listing.h defines kinds. */
struct listing {
    struct map_node node;
    size_t misses;
    bool was_asked_for, has_names;
    struct text_set names;
    char kind[];
};

struct folder {
    struct map_node node;
    bool is_absent;
    struct map listings; /* by kind */
    char path[];
};

static void free_listing(struct map_node *node) {
    text_set_free(&((struct listing *)node)->names);
    free(node);
}

static void free_folder(struct map_node *node) {
    map_clear(&((struct folder *)node)->listings, free_listing);
    free(node);
}

void absent_paths_free(struct absent_paths *absent) {
    map_clear(&absent->folders, free_folder);
    buffer_free(&absent->scratch);
    *absent = (struct absent_paths){0};
}

/* The result is valid until the scratch buffer is used again. */
static struct span kind_of(struct absent_paths *absent, struct span name, bool is_folder) {
    absent->scratch.size = 0;
    if (!is_folder)
        listing_append_kind(&absent->scratch, name);
    return must_span(&absent->scratch);
}

static bool folder_lacks(struct absent_paths *absent, const struct folder *folder, struct span name,
                         bool is_folder) {
    if (folder->is_absent || !absent->uses_listings)
        return folder->is_absent;
    const struct listing *listing =
        (struct listing *)map_find(&folder->listings, kind_of(absent, name, is_folder));
    if (!listing || !listing->has_names || !listing_covers(name))
        return false;
    absent->scratch.size = 0;
    listing_append_name(&absent->scratch, name);
    return !text_set_has(&listing->names, must_span(&absent->scratch));
}

bool absent_paths_rule_out(struct absent_paths *absent, struct span path) {
    for (struct span rest = path; rest.size > 0;) {
        const struct folder *folder =
            (struct folder *)map_find(&absent->folders, span_of(path.data, path.size - rest.size));
        struct span name = span_cut(&rest, '/');
        if (folder && folder_lacks(absent, folder, name, rest.size > 0))
            return true;
    }
    return false;
}

static struct folder *folder_at(struct absent_paths *absent, struct span path) {
    struct folder *folder = (struct folder *)map_find(&absent->folders, path);
    if (!folder) {
        folder = must_alloc(sizeof *folder + path.size);
        memcpy(folder->path, path.data, path.size);
        map_insert(&absent->folders, &folder->node, span_of(folder->path, path.size));
    }
    return folder;
}

static struct listing *listing_in(struct folder *folder, struct span kind) {
    struct listing *listing = (struct listing *)map_find(&folder->listings, kind);
    if (!listing) {
        listing = must_alloc(sizeof *listing + kind.size + 1);
        memcpy(listing->kind, kind.data, kind.size);
        map_insert(&folder->listings, &listing->node, span_of(listing->kind, kind.size));
    }
    return listing;
}

static void fetch_listing(const struct folder *folder, struct listing *listing,
                          file_source source) {
    struct probed_message file;
    char *path =
        must_format("%.*s" LISTING_NAME "%s", SPAN_FORMAT(folder->node.key), listing->kind);
    source(path, &file);
    free(path);
    listing->was_asked_for = true;
    listing->has_names = file.state == FILE_REGULAR;
    while (listing->has_names && file.contents.size > 0)
        text_set_add(&listing->names, span_cut(&file.contents, '/'));
}

/* `missing` is the start of a path, up to the first name that is not there. */
static void count_miss(struct absent_paths *absent, struct span missing, bool is_folder,
                       file_source source) {
    struct span name = path_file_name(missing);
    if (!listing_covers(name))
        return;
    struct folder *folder = folder_at(absent, span_of(missing.data, missing.size - name.size));
    struct listing *listing = listing_in(folder, kind_of(absent, name, is_folder));
    absent->misses++;
    absent->uses_listings |=
        absent->misses > MOST_ORDINARY_MISSES ||
        absent->misses > ORDINARY_MISSES + ORDINARY_MISSES_PER_FIND * absent->finds;
    if (++listing->misses >= MISSES_BEFORE_LISTING && absent->uses_listings &&
        !listing->was_asked_for)
        fetch_listing(folder, listing, source);
}

void absent_paths_learn(struct absent_paths *absent, struct span path,
                        const struct probed_message *file, file_source source) {
    absent->finds += file->state == FILE_REGULAR;
    if (file->state != FILE_ABSENT || file->device != DEVICE_OF_CLIENT_FILES)
        return;
    size_t cut = file->absent_prefix;
    bool is_folder = cut > 0 && cut < path.size && path.data[cut] == '/';
    if (is_folder)
        folder_at(absent, span_of(path.data, cut + 1))->is_absent = true;
    count_miss(absent, is_folder ? span_of(path.data, cut) : path, is_folder, source);
}
