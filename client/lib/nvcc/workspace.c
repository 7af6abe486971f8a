#include "client/lib/nvcc/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/lib/base/deadline.h"
#include "client/lib/base/interrupt.h"
#include "client/lib/nvcc/shell.h"
#include "proto/cuda/source_text.h"
#include "proto/limits.h"
#include "proto/locations.h"
#include "util/io.h"
#include "util/path.h"
#include "util/text.h"

#define SOURCE_COPY "kcache_source.cu"

static kcache_error *file_error(const char *verb, const char *path, int result) {
    if (result == -ENOMEM)
        return error_no_memory();
    return error_new(KCACHE_ERROR_FILE,
                     "cannot %s %s for nvcc: %s; set TMPDIR to a folder that has room", verb, path,
                     strerror(-result));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    if (place->level > 0)
        remove(path);
    return 0;
}

static void empty_folder(const char *path) {
    enum { MOST_OPEN_FOLDERS = 8 };
    nftw(path, remove_entry, MOST_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

/* Returns a descriptor that holds the folder's lock, or -errno: -EAGAIN while it is another's. */
static int try_to_lock(const char *path) {
    struct stat opened, named;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    CLEANUP(fd_close) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &opened) < 0)
        return errno == ENOENT ? -EAGAIN : -errno;
    if (opened.st_uid != geteuid() || (opened.st_mode & 077))
        return -EPERM;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -errno;
    /* The last holder removes the folder before it lets go of the lock. */
    return lstat(path, &named) == 0 && named.st_ino == opened.st_ino ? fd_take(&fd) : -EAGAIN;
}

/* A holder that is stopped never lets go, so the wait has an end. */
static int lock_folder(const char *path, uint64_t deadline) {
    enum { POLL_MS = 5, LONGEST_WAIT_MS = 5 * 60 * 1000 };
    deadline = deadline_earlier(deadline, deadline_in(LONGEST_WAIT_MS));
    int fd;
    while ((fd = try_to_lock(path)) == -EAGAIN && deadline_remaining_ms(deadline) > 0) {
        if (interruptible_poll(NULL, deadline_in(POLL_MS)) == -EINTR)
            return -EINTR;
    }
    return fd;
}

const char *workspace_base(void) {
    const char *base = environment_value("TMPDIR");
    return base && base[0] == '/' && nvcc_takes_file(base) ? base : "/tmp";
}

kcache_error *workspace_create(struct workspace *workspace, struct key key, uint64_t deadline) {
    struct buffer *root = &workspace->root;
    path_append_plain(root, span_text(workspace_base()));
    buffer_printf(root, "/kcache-nvcc-%u-", geteuid());
    text_append_hex(root, BYTES_OF(key));
    workspace->lock = root->failed ? -ENOMEM : lock_folder(buffer_text(root), deadline);
    if (workspace->lock >= 0) {
        empty_folder(root->data); /* of what a holder that was killed has left */
        return NULL;
    }
    if (workspace->lock == -EINTR) {
        root->size = 0;
        return error_interrupted();
    }
    buffer_append_text(root, "-XXXXXX");
    buffer_text(root);
    if (!root->failed && mkdtemp(root->data))
        return NULL;
    kcache_error *error = file_error("create", buffer_text(root), root->failed ? -ENOMEM : -errno);
    root->size = 0;
    return error;
}

void workspace_free(struct workspace *workspace) {
    if (workspace->root.size > 0) {
        empty_folder(workspace->root.data);
        rmdir(workspace->root.data);
        fd_close(&workspace->lock);
    }
    buffer_free(&workspace->root);
    buffer_free(&workspace->sources);
    buffer_free(&workspace->input);
    buffer_free(&workspace->options);
    buffer_free(&workspace->last_options);
}

const char *workspace_path(const struct workspace *workspace, const char *name,
                           struct buffer *path) {
    path->size = 0;
    buffer_printf(path, "%s/%s", workspace->root.data, name);
    return buffer_text(path);
}

static kcache_error *write_file(struct span folder, const char *name, struct span contents) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(parent);
    buffer_printf(&path, "%.*s/%s", SPAN_FORMAT(folder), name);
    buffer_append(&parent, path_directory(buffer_span(&path)));
    int result = path.failed || parent.failed ? -ENOMEM : directory_create(buffer_text(&parent));
    CLEANUP(fd_close)
    int fd =
        result < 0 ? -1 : open(buffer_text(&path), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (result == 0)
        result = fd < 0 ? -errno : fd_write_all(fd, contents);
    return result < 0 ? file_error("write", buffer_text(&path), result) : NULL;
}

kcache_error *workspace_write(const struct workspace *workspace, const char *name,
                              struct span contents) {
    return write_file(buffer_span(&workspace->root), name, contents);
}

kcache_error *workspace_take(const struct workspace *workspace, const char *name,
                             struct buffer *contents) {
    SCOPED_BUFFER(path);
    workspace_path(workspace, name, &path);
    int result = path.failed ? -ENOMEM : file_read(path.data, LIMIT_REQUEST_BYTES, contents);
    unlink(buffer_text(&path));
    if (result == -EFBIG)
        return error_new(KCACHE_ERROR_LIMIT,
                         "what nvcc wrote passes the limit of %d MiB for a request; split the "
                         "source, or use 'kcache nvcc ARG...'",
                         LIMIT_REQUEST_BYTES >> 20);
    return result < 0 && result != -ENOENT ? file_error("read", buffer_text(&path), result) : NULL;
}

void workspace_strip_paths(const struct workspace *workspace, struct span text,
                           struct buffer *out) {
    SCOPED_BUFFER(folder);
    SCOPED_BUFFER(shorter);
    buffer_printf(&folder, "%.*s/", SPAN_FORMAT(buffer_span(&workspace->sources)));
    if (!folder.failed)
        text_append_replacing(&shorter, text, buffer_span(&folder), span_text(""));
    workspace_path(workspace, "", &folder);
    if (!folder.failed)
        text_append_replacing(out, buffer_span(&shorter), buffer_span(&folder), span_text(""));
    out->failed |= folder.failed || shorter.failed;
}

/* The most levels that a path in `text` goes up, or `most` if that is more. */
static size_t levels_up(struct span text, size_t most) {
    enum { MOST_LEVELS = 64 };
    while (span_skip_past(&text, "../")) {
        size_t levels = 1;
        while (span_strip(&text, "../"))
            levels++;
        most = levels > most ? levels : most;
    }
    return most < MOST_LEVELS ? most : MOST_LEVELS;
}

/* An #include "../x.h" is first sought from the copy's folder. That folder lies deep enough for the
 * search to stay in the workspace, and so away from other users' files in /tmp. */
static void choose_source_folder(struct workspace *workspace, struct span source,
                                 const kcache_request *request) {
    size_t levels = levels_up(source, 0);
    for (size_t i = 0; i < request->header_count; i++)
        levels = levels_up(span_text(request->headers[i].text),
                           levels_up(span_text(request->headers[i].name), levels));
    workspace_path(workspace, "sources", &workspace->sources);
    while (levels-- > 0)
        buffer_append_text(&workspace->sources, "/sources");
}

static kcache_error *clean(struct span *text, struct buffer *storage, struct span name) {
    SCOPED_BUFFER(problem);
    if (source_text_clean(text, storage, name, &problem) && !storage->failed)
        return NULL;
    return storage->failed ? error_no_memory()
                           : error_new(KCACHE_ERROR_INVALID, "%s", buffer_text(&problem));
}

static kcache_error *write_header(const struct workspace *workspace, const kcache_header *header) {
    SCOPED_BUFFER(storage);
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(normal);
    struct span text = span_text(header->text), folder = buffer_span(&workspace->sources);
    buffer_printf(&path, "%.*s/%s", SPAN_FORMAT(folder), header->name);
    path_append_normal(&normal, buffer_span(&path));
    if (path.failed || normal.failed)
        return error_no_memory();
    if (header->name[0] == '/' || header->name[0] == '\0' ||
        !path_is_within(buffer_span(&normal), buffer_span(&workspace->root)))
        return error_new(
            KCACHE_ERROR_INVALID,
            "nvcc cannot be given the in-memory header \"%s\"; give it a relative name",
            header->name);
    kcache_error *error = clean(&text, &storage, span_text(header->name));
    return error ? error : write_file(folder, header->name, text);
}

static kcache_error *write_input(struct workspace *workspace, const struct buffer *text) {
    buffer_printf(&workspace->input, "%s/" SOURCE_COPY, buffer_text(&workspace->sources));
    return text->failed
               ? error_no_memory()
               : write_file(buffer_span(&workspace->sources), SOURCE_COPY, buffer_span(text));
}

/* Has diagnostics and __FILE__ give the request's name. */
static void append_line_directive(struct buffer *out, struct span name) {
    buffer_append_text(out, "#line 1 \"");
    for (size_t i = 0; i < name.size; i++) {
        unsigned char byte = (unsigned char)name.data[i];
        buffer_printf(out, byte < ' ' || byte == '"' || byte == '\\' ? "\\%03o" : "%c", byte);
    }
    buffer_append_text(out, "\"\n");
}

static kcache_error *use_copy(struct workspace *workspace, struct span name, struct span source,
                              struct span ending, const kcache_request *request) {
    SCOPED_BUFFER(text);
    struct span own = buffer_span(&workspace->sources), beside = path_directory(name);
    if (!nvcc_takes_path(beside))
        return error_new(
            KCACHE_ERROR_INVALID,
            "nvcc cannot read from the folder %.*s, whose name has one of $`\"\\, or a "
            "control character; compile from within the folder, or rename it",
            SPAN_FORMAT(beside));
    for (size_t i = request->header_count; i-- > 0;) { /* of two with one name, the first counts */
        kcache_error *error = write_header(workspace, &request->headers[i]);
        if (error)
            return error;
    }
    /* The launcher keeps a temporary folder out of its key in -I, but not within -Xcompiler. */
    if (request->header_count > 0)
        wire_list_printf(&workspace->options, "-I%.*s", SPAN_FORMAT(own));
    wire_list_printf(&workspace->options, "-Xcompiler=-iquote\"%.*s\"",
                     SPAN_FORMAT(beside.size ? beside : span_text(".")));
    append_line_directive(&text, name);
    buffer_append(&text, source);
    buffer_printf(&text, "\n%.*s", SPAN_FORMAT(ending));
    return write_input(workspace, &text);
}

static kcache_error *use_named_file(struct workspace *workspace, struct span name,
                                    struct span ending) {
    SCOPED_BUFFER(text);
    if (ending.size == 0) {
        buffer_append(&workspace->input, name);
        return NULL;
    }
    wire_list_printf(&workspace->last_options, "--pre-include=%.*s", SPAN_FORMAT(name));
    buffer_append(&text, ending);
    return write_input(workspace, &text);
}

/* The host compiler takes a name that starts with @ for a file of options. */
static bool is_in_named_file(struct span name, struct span source) {
    SCOPED_BUFFER(contents);
    struct stat status;
    return !strchr("-@", name.data[0]) && nvcc_takes_file(name.data) &&
           stat(name.data, &status) == 0 && S_ISREG(status.st_mode) &&
           file_read(name.data, source.size, &contents) == 0 &&
           span_equal(buffer_span(&contents), source);
}

kcache_error *workspace_set_source(struct workspace *workspace, struct span name,
                                   struct span source, struct span ending,
                                   const kcache_request *request) {
    SCOPED_BUFFER(storage);
    workspace->input.size = workspace->options.size = workspace->last_options.size = 0;
    kcache_error *error = clean(&source, &storage, name);
    choose_source_folder(workspace, source, request);
    if (error || workspace->sources.failed)
        return error ? error : error_no_memory();
    error = request->header_count == 0 && is_in_named_file(name, source)
                ? use_named_file(workspace, name, ending)
                : use_copy(workspace, name, source, ending, request);
    bool has_failed =
        workspace->input.failed || workspace->options.failed || workspace->last_options.failed;
    return !error && has_failed ? error_no_memory() : error;
}
