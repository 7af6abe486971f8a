#include "daemon/compiler/absences.h"

#include "daemon/base/alloc.h"
#include "proto/limits.h"
#include "proto/listing.h"

enum {
    /* CUB, as a client's headers behind a few folders, misses two or three times for each. */
    ORDINARY_MISSES = 1024,
    ORDINARY_MISSES_PER_FIND = 8,
    MOST_ORDINARY_MISSES = LIMIT_MANIFEST_PATHS / 4,
    MISSES_BEFORE_LISTING = 2,
};

/* The names of one kind in one folder. */
struct listing {
    struct map_node node;
    size_t misses;
    bool was_asked_for;
    char *contents;   /* NULL unless the client has given them */
    struct map names; /* these point into the contents */
    char kind[];
};

struct folder {
    struct map_node node;
    bool is_absent;
    struct map listings; /* by kind */
    char path[];
};

static void free_listing(struct map_node *node) {
    struct listing *listing = (struct listing *)node;
    map_clear(&listing->names, map_node_free);
    free(listing->contents);
    free(listing);
}

static void free_folder(struct map_node *node) {
    map_clear(&((struct folder *)node)->listings, free_listing);
    free(node);
}

void absences_free(struct absences *absences) {
    map_clear(&absences->folders, free_folder);
    buffer_free(&absences->scratch);
    *absences = (struct absences){0};
}

/* Valid until the scratch buffer is used again. */
static struct span kind_of(struct absences *absences, struct span name, bool is_folder) {
    absences->scratch.size = 0;
    if (!is_folder)
        listing_append_kind(&absences->scratch, name);
    return must_span(&absences->scratch);
}

static bool folder_lacks(struct absences *absences, const struct folder *folder, struct span name,
                         bool is_folder) {
    if (folder->is_absent || !absences->uses_listings)
        return folder->is_absent;
    const struct listing *listing =
        (struct listing *)map_find(&folder->listings, kind_of(absences, name, is_folder));
    if (!listing || !listing->contents || !listing_covers(name))
        return false;
    absences->scratch.size = 0;
    listing_append_name(&absences->scratch, name);
    return !map_find(&listing->names, must_span(&absences->scratch));
}

bool absences_rule_out(struct absences *absences, struct span path) {
    for (struct span rest = path; rest.size > 0;) {
        const struct folder *folder = (struct folder *)map_find(
            &absences->folders, span_of(path.data, path.size - rest.size));
        struct span name = span_cut(&rest, '/');
        if (folder && folder_lacks(absences, folder, name, rest.size > 0))
            return true;
    }
    return false;
}

static struct folder *folder_at(struct absences *absences, struct span path) {
    struct folder *folder = (struct folder *)map_find(&absences->folders, path);
    if (!folder) {
        folder = must_alloc(sizeof *folder + path.size);
        memcpy(folder->path, path.data, path.size);
        map_insert(&absences->folders, &folder->node, span_of(folder->path, path.size));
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
    if (file.state != FILE_REGULAR)
        return;
    listing->contents = must_copy(file.contents);
    for (struct span rest = span_of(listing->contents, file.contents.size); rest.size > 0;)
        map_insert(&listing->names, must_alloc(sizeof(struct map_node)), span_cut(&rest, '/'));
}

/* `missing` is the start of a path, up to the first name that is not there. */
static void count_miss(struct absences *absences, struct span missing, bool is_folder,
                       file_source source) {
    const char *slash = memrchr(missing.data, '/', missing.size);
    struct span name = span_skip(missing, slash ? (size_t)(slash + 1 - missing.data) : 0);
    if (!listing_covers(name))
        return;
    struct folder *folder = folder_at(absences, span_of(missing.data, missing.size - name.size));
    struct listing *listing = listing_in(folder, kind_of(absences, name, is_folder));
    absences->misses++;
    absences->uses_listings |=
        absences->misses > MOST_ORDINARY_MISSES ||
        absences->misses > ORDINARY_MISSES + ORDINARY_MISSES_PER_FIND * absences->finds;
    if (++listing->misses >= MISSES_BEFORE_LISTING && absences->uses_listings &&
        !listing->was_asked_for)
        fetch_listing(folder, listing, source);
}

void absences_learn(struct absences *absences, struct span path, const struct probed_message *file,
                    file_source source) {
    absences->finds += file->state == FILE_REGULAR;
    if (file->state != FILE_ABSENT || file->device != DEVICE_OF_CLIENT_FILES)
        return;
    size_t cut = file->absent_prefix;
    bool is_folder = cut > 0 && cut < path.size && path.data[cut] == '/';
    if (is_folder)
        folder_at(absences, span_of(path.data, cut + 1))->is_absent = true;
    count_miss(absences, is_folder ? span_of(path.data, cut) : path, is_folder, source);
}
