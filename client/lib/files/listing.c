#include "client/lib/files/listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include "proto/limits.h"
#include "util/fast_hash.h"
#include "util/file_systems.h"

/* The compiler then asks about each path, as it does for any other folder. */
static const struct file_status no_listing = {.state = FILE_ABSENT};

/* These make a name only when it is asked for. */
static bool lists_all_names(DIR *folder) {
    struct statfs system;
    return fstatfs(dirfd(folder), &system) == 0 && (uint32_t)system.f_type != FS_AUTOFS &&
           (uint32_t)system.f_type != FS_PROC;
}

static bool is_of_kind(const struct dirent *item, struct span kind, struct buffer *scratch) {
    if (kind.size == 0)
        return item->d_type == DT_DIR || item->d_type == DT_LNK || item->d_type == DT_UNKNOWN;
    scratch->size = 0;
    listing_append_kind(scratch, span_text(item->d_name));
    return span_equal(buffer_span(scratch), kind);
}

/* Appends each name with a NUL after it. False if the folder cannot be read whole. */
static bool collect_names(DIR *folder, struct span kind, struct buffer *names, size_t *count) {
    SCOPED_BUFFER(scratch);
    for (size_t seen = 0; seen <= LIMIT_LISTED_NAMES; seen++) {
        errno = 0;
        const struct dirent *item = readdir(folder);
        if (!item)
            return errno == 0 && !scratch.failed && !names->failed;
        if (listing_covers(span_text(item->d_name)) && is_of_kind(item, kind, &scratch)) {
            listing_append_name(names, span_of(item->d_name, strlen(item->d_name) + 1));
            ++*count;
        }
    }
    return false;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, as two copies of a folder must give the same bytes. */
static void append_sorted(struct buffer *contents, const char *names, size_t count) {
    const char **sorted = calloc(count + 1, sizeof *sorted);
    contents->failed |= !sorted;
    if (!sorted)
        return;
    for (size_t i = 0; i < count; names += strlen(names) + 1)
        sorted[i++] = names;
    qsort(sorted, count, sizeof *sorted, compare_names);
    for (size_t i = 0; i < count; i++)
        buffer_printf(contents, "%s/", sorted[i]);
    free(sorted);
}

static bool read_names(const char *path, struct span kind, struct buffer *contents) {
    SCOPED_BUFFER(names);
    size_t count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool is_whole = lists_all_names(folder) && collect_names(folder, kind, &names, &count);
    closedir(folder);
    if (is_whole)
        append_sorted(contents, buffer_span(&names).data, count);
    return is_whole;
}

void sight_listing(struct file_status *file_status, struct listing_path listing, struct pass *pass,
                   struct buffer *contents) {
    char path[PATH_MAX];
    *file_status = no_listing;
    if (listing.folder.size + sizeof "." > sizeof path)
        return;
    /* Through the ".", only a folder that may be searched is found. */
    memcpy(mempcpy(path, listing.folder.data, listing.folder.size), ".", sizeof ".");
    struct file_status before, after;
    sight_folder(&before, path, pass);
    if (before.state != FILE_DIRECTORY || (contents && !read_names(path, listing.kind, contents)))
        return;
    *file_status = before;
    file_status->state = FILE_REGULAR;
    /* A stamp stands for contents, and one folder has a listing of each kind. */
    memcpy(&file_status->stamp.size, fast_hash_of(listing.kind).bytes,
           sizeof file_status->stamp.size);
    if (contents) {
        sight_folder(&after, path, pass);
        file_status->is_trusted &= memcmp(&before.stamp, &after.stamp, sizeof after.stamp) == 0;
    }
}
