#include "client/lib/files/frozen.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "client/lib/base/try_lock.h"
#include "proto/limits.h"
#include "util/io.h"
#include "util/map.h"
#include "util/path.h"

struct known_path {
    struct map_node node;
    struct file_status status;
    char path[];
};

struct frozen {
    struct buffer folders; /* a wire list of absolute paths */
    uint64_t scope;        /* random, for struct stamp */
    atomic_bool lock;
    struct map known; /* of struct known_path */
};

/* Adds the folder both as given and with its symbolic links resolved, as programs use either. */
static void add_folder(struct buffer *folders, struct span given) {
    SCOPED_BUFFER(absolute);
    SCOPED_BUFFER(normal);
    char path[PATH_MAX];
    const char *home = getenv("HOME");
    if (home && span_strip(&given, "~/")) /* no shell expands it in quotes or a settings file */
        buffer_printf(&absolute, "%s/", home);
    else if (given.data[0] != '/' && getcwd(path, sizeof path))
        buffer_printf(&absolute, "%s/", path);
    buffer_append(&absolute, given);
    if (buffer_text(&absolute)[0] != '/')
        return;
    path_append_normal(&normal, buffer_span(&absolute));
    folders->failed |= absolute.failed || normal.failed;
    wire_list_add(folders, buffer_span(&normal));
    if (realpath(buffer_text(&absolute), path) && !span_is(buffer_span(&normal), path))
        wire_list_add(folders, span_text(path));
}

kcache_error *frozen_new(const char *folders, struct frozen **frozen) {
    SCOPED_BUFFER(list);
    for (struct span rest = span_text(folders); rest.size > 0;) {
        struct span folder = span_trim(span_cut(&rest, ':'), " \t\r\n");
        if (folder.size > 0)
            add_folder(&list, folder);
    }
    if (list.size == 0 && !list.failed)
        return NULL;
    *frozen = list.failed ? NULL : calloc(1, sizeof **frozen);
    if (!*frozen)
        return error_no_memory();
    (*frozen)->folders = buffer_take(&list);
    if (getrandom(&(*frozen)->scope, sizeof(uint64_t), GRND_NONBLOCK) < 0)
        (*frozen)->scope = clock_us(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    return NULL;
}

void frozen_free(struct frozen *frozen) {
    if (!frozen)
        return;
    if (try_lock(&frozen->lock))
        map_clear(&frozen->known, map_node_free);
    buffer_free(&frozen->folders);
    free(frozen);
}

static bool is_within_any(struct span path, struct span folders) {
    wire_for_each (folder, folders) {
        if (path_is_within(path, folder))
            return true;
    }
    return false;
}

/* A ".." after a symbolic link need not lead where it seems to. So such a path must both start and
 * end in a frozen folder, and `name` keeps the "..". A leading ".." is safe to resolve, as getcwd's
 * path has no links. */
bool frozen_covers(const struct frozen *frozen, struct span workdir, struct span path,
                   struct buffer *name) {
    struct span folders = buffer_span(&frozen->folders);
    name->size = 0;
    if (path.size == 0 || (path.data[0] != '/' && workdir.size == 0))
        return false;
    if (path.data[0] != '/') {
        while (span_strip(&path, "./") ||
               (span_starts_with(path, span_text("../")) &&
                (workdir = path_directory(workdir), span_strip(&path, "../")))) {
        }
        buffer_append(name, span_is(workdir, "/") ? span_text("") : workdir);
        buffer_append_text(name, "/");
    }
    buffer_append(name, path);
    if (name->failed || !is_within_any(buffer_span(name), folders))
        return false;
    if (!span_contains(path, ".."))
        return true;
    SCOPED_BUFFER(normal);
    path_append_normal(&normal, buffer_span(name));
    return !normal.failed && is_within_any(buffer_span(&normal), folders);
}

bool frozen_find_status(struct frozen *frozen, struct span name, struct file_status *status) {
    if (!try_lock(&frozen->lock))
        return false;
    const struct known_path *known = (struct known_path *)map_find(&frozen->known, name);
    if (known)
        *status = known->status;
    try_lock_release(&frozen->lock);
    return known != NULL;
}

void frozen_remember(struct frozen *frozen, struct span name, struct file_status *status) {
    if (status->state == FILE_REGULAR && !status->is_trusted) {
        status->stamp.scope = frozen->scope;
        status->is_trusted = true;
    }
    /* A failure such as EIO may not recur, so it is not remembered. */
    if (status->state == FILE_FAILED || !try_lock(&frozen->lock))
        return;
    struct known_path *known = (struct known_path *)map_find(&frozen->known, name);
    if (!known && frozen->known.count < LIMIT_MANIFEST_PATHS &&
        (known = malloc(sizeof *known + name.size)))
        map_insert(&frozen->known, &known->node,
                   span_of(memcpy(known->path, name.data, name.size), name.size));
    if (known)
        known->status = *status;
    try_lock_release(&frozen->lock);
}
