#include "client/runs/launcher/manifest.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "proto/limits.h"
#include "util/alloc.h"
#include "util/path.h"

struct read_header {
    struct map_node by_contents;
    struct key hash;
    const struct observation *file;
};

struct known_folder {
    struct map_node by_path;
    size_t absent_size; /* of its highest part that is absent, or 0 */
    char path[];
};

void run_manifest_init(struct run_manifest *manifest, const struct places *places) {
    *manifest = (struct run_manifest){0};
    run_observer_init(&manifest->observer, places);
}

void run_manifest_free(struct run_manifest *manifest) {
    map_clear(&manifest->by_name, NULL);
    map_clear(&manifest->folders, map_node_free);
    map_clear(&manifest->by_contents, map_node_free);
    vector_for_each (observation, &manifest->all) {
        buffer_free(&(*observation)->record);
        free(*observation);
    }
    vector_free(&manifest->all);
    buffer_free(&manifest->refusal);
    run_observer_free(&manifest->observer);
}

void run_manifest_refuse(struct run_manifest *manifest, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (manifest->refusal.size == 0)
        buffer_vprintf(&manifest->refusal, format, arguments);
    va_end(arguments);
}

struct observation *run_manifest_add(struct run_manifest *manifest, const char *kind,
                                     struct span text) {
    SCOPED_BUFFER(name);
    buffer_append_text(&name, kind);
    buffer_append(&name, text);
    struct observation *observation =
        (struct observation *)map_find(&manifest->by_name, must_string(&name));
    if (observation)
        return observation;
    observation = must_alloc(sizeof *observation + name.size + 1);
    memcpy(observation->name, name.data, name.size);
    map_insert(&manifest->by_name, &observation->by_name, span_of(observation->name, name.size));
    must(vector_push(&manifest->all, observation));
    if (name.size > LIMIT_PATH_BYTES || manifest->all.count > LIMIT_MANIFEST_PATHS)
        run_manifest_refuse(manifest, "it looks at more than %d paths, or at one of over %d bytes",
                            LIMIT_MANIFEST_PATHS, LIMIT_PATH_BYTES);
    return observation;
}

static const struct roots *roots_of(const struct run_manifest *manifest) {
    return &manifest->observer.places->roots;
}

struct observation *run_manifest_add_path(struct run_manifest *manifest, const char *kind,
                                          struct span real_path) {
    SCOPED_BUFFER(path);
    if (span_starts_with(real_path, span_text(ROOT_PREFIX)))
        run_manifest_refuse(manifest, "it uses a path that starts with " ROOT_PREFIX);
    roots_contract(roots_of(manifest), real_path, &path);
    return run_manifest_add(manifest, kind, must_string(&path));
}

/* How much of the path its placeholder stands for. Another asker's root has other parents. */
static size_t root_size_of(const struct run_manifest *manifest, struct span real_path) {
    SCOPED_BUFFER(path);
    struct span rest;
    roots_contract(roots_of(manifest), real_path, &path);
    const struct span *root = roots_find(roots_of(manifest), must_string(&path), &rest);
    return root ? root->size : 0;
}

struct span run_manifest_shorten_absent(struct run_manifest *manifest, struct span path) {
    struct span folder = path_directory(path);
    struct known_folder *known = (struct known_folder *)map_find(&manifest->folders, folder);
    if (!known) {
        known = must_alloc(sizeof *known + folder.size);
        known->absent_size = shallowest_absent_directory(path);
        map_insert(&manifest->folders, &known->by_path,
                   span_of(memcpy(known->path, folder.data, folder.size), folder.size));
    }
    size_t size = known->absent_size, root_size = size > 0 ? root_size_of(manifest, path) : 0;
    return size == 0 ? path : span_of(path.data, size > root_size ? size : root_size);
}

/* A folder's times change as the outputs are written. */
static bool marks_agree(const struct file_mark *a, const struct file_mark *b) {
    return S_ISREG(a->mode) ? memcmp(a, b, sizeof *a) == 0
                            : (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

static void refuse_as_changed(struct run_manifest *manifest, const struct observation *file) {
    SCOPED_BUFFER(path);
    roots_expand(roots_of(manifest), span_text(file->name + strlen(OBSERVE_FILE)), &path);
    run_manifest_refuse(manifest, "%s changed during the run", must_string(&path).data);
}

struct observation *run_manifest_add_file(struct run_manifest *manifest, struct span real_path,
                                          const struct file_mark *mark) {
    struct observation *file = run_manifest_add_path(manifest, OBSERVE_FILE, real_path);
    if (mark && file->has_mark && !marks_agree(&file->mark, mark))
        refuse_as_changed(manifest, file);
    if (mark) {
        file->has_mark = true;
        file->mark = *mark;
    }
    return file;
}

/* Whether a regular file is itself a link is part of its own observation. */
void run_manifest_add_links(struct run_manifest *manifest, struct span real_path, bool is_regular) {
    struct stat status;
    size_t root_size = root_size_of(manifest, real_path);
    for (size_t end = root_size + 1; end < real_path.size; end++) {
        if (real_path.data[end] == '/')
            run_manifest_add_path(manifest, OBSERVE_LINK, span_of(real_path.data, end));
    }
    if (real_path.size > root_size &&
        (!is_regular || (lstat(real_path.data, &status) == 0 && S_ISLNK(status.st_mode))))
        run_manifest_add_path(manifest, OBSERVE_LINK, real_path);
}

/* The links on the way pin the folder down, unless a root hides some of them. */
void run_manifest_add_resolved(struct run_manifest *manifest, struct span real_path,
                               const struct file_mark *mark) {
    char resolved[PATH_MAX];
    struct stat status;
    bool is_plain = real_path.data[0] == '/' && root_size_of(manifest, real_path) == 0 &&
                    lstat(real_path.data, &status) == 0 && S_ISREG(status.st_mode) &&
                    realpath(real_path.data, resolved) &&
                    root_size_of(manifest, span_text(resolved)) == 0;
    run_manifest_add_file(manifest, is_plain ? span_text(resolved) : real_path, mark);
    run_manifest_add_links(manifest, real_path, S_ISREG(mark->mode));
}

bool run_manifest_has_beneath(const struct run_manifest *manifest, struct span path) {
    vector_for_each (observation, &manifest->all) {
        struct span name = (*observation)->by_name.key;
        if (span_strip(&name, OBSERVE_FILE) && path_is_within(name, path))
            return true;
    }
    return false;
}

/* The files of one folder come together, so that a hit can open the folder once. */
static int compare_names(const void *a, const void *b) {
    const char *first = (*(struct observation *const *)a)->name,
               *second = (*(struct observation *const *)b)->name;
    size_t size = path_directory(span_text(first)).size,
           other_size = path_directory(span_text(second)).size;
    int order = memcmp(first, second, size < other_size ? size : other_size);
    return order != 0           ? order
           : size != other_size ? (size > other_size) - (size < other_size)
                                : strcmp(first, second);
}

static void sort(struct run_manifest *manifest) {
    qsort(manifest->all.items, manifest->all.count, sizeof(struct observation *), compare_names);
}

static void observe(struct run_manifest *manifest, struct observation *observation) {
    struct file_record record;
    struct observer *observer = &manifest->observer.observer;
    manifest->observer.keeps_contents = observation->is_read;
    observer->observe(observer, observation->by_name.key, true, &record);
    if (record.state == FILE_FAILED && record.error_number == ESTALE)
        refuse_as_changed(manifest, observation);
    else if (record.state == FILE_FAILED)
        run_manifest_refuse(manifest, "the %s cannot be read again (%s)", observation->name,
                            strerror((int)record.error_number));
    wire_encode(&observation->record, &file_schema, &record);
}

static struct span path_in_name(const struct observation *file) {
    return span_skip(file->by_name.key, strlen(OBSERVE_FILE));
}

/* Equal contents do not say whether #pragma once has skipped the second of two headers. */
static void add_twins(struct run_manifest *manifest, const struct observation *file,
                      struct span contents) {
    if (!span_contains(contents, "once"))
        return;
    struct key hash = fast_hash_of(contents);
    for (struct map_node *node = map_find(&manifest->by_contents, BYTES_OF(hash)); node;
         node = map_find_next(node)) {
        SCOPED_BUFFER(names);
        struct span other = path_in_name(((struct read_header *)node)->file);
        buffer_printf(&names, "%s\n%s", other.data, path_in_name(file).data);
        run_manifest_add(manifest, OBSERVE_TWINS, must_string(&names));
    }
    struct read_header *header = must_alloc(sizeof *header);
    *header = (struct read_header){.hash = hash, .file = file};
    map_insert(&manifest->by_contents, &header->by_contents, BYTES_OF(header->hash));
}

void run_manifest_read_files(struct run_manifest *manifest, read_file_callback *on_read,
                             void *owner) {
    struct run_observer *observer = &manifest->observer;
    observer->observer.begin(&observer->observer);
    sort(manifest);
    for (size_t i = 0; i < manifest->all.count && manifest->refusal.size == 0; i++) {
        struct observation *file = manifest->all.items[i];
        if (!span_starts_with(file->by_name.key, span_text(OBSERVE_FILE)))
            continue;
        observe(manifest, file);
        struct span contents = buffer_span(&observer->contents);
        if ((file->has_mark && !marks_agree(&file->mark, &observer->mark)) ||
            (file->has_hash && !span_equal(BYTES_OF(file->hash), BYTES_OF(fast_hash_of(contents)))))
            refuse_as_changed(manifest, file);
        if (file->is_read && S_ISREG(file->mark.mode)) {
            add_twins(manifest, file, contents);
            on_read(owner, file, contents);
        }
    }
}

void run_manifest_finish(struct run_manifest *manifest, struct buffer *paths,
                         struct buffer *files) {
    sort(manifest);
    vector_for_each (observation, &manifest->all) {
        if ((*observation)->record.size == 0)
            observe(manifest, *observation);
        wire_list_add(paths, (*observation)->by_name.key);
        wire_list_add(files, must_string(&(*observation)->record));
    }
}
