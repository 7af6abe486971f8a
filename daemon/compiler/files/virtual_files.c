/*
 * NVRTC reaches every header through fopen and the stat family. This executable exports functions
 * of those names, so the loader binds NVRTC to them rather than to libc. They answer from what the
 * daemon sends, and the daemon thereby builds the manifest: the list of every path that the compile
 * depends on. A call that slipped past them would meet the seccomp filter, not the disk.
 *
 * Every compile also stats the working directory, and "labels": names of texts that are in memory,
 * such as the program's name. This file answers for both, which keeps them out of the manifest.
 * Unless the job carries the client's working directory, NVRTC is given a fake directory, and paths
 * beneath the fake are made relative again before the daemon sees them.
 */
#include "daemon/compiler/files/virtual_files.h"

#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/compiler/files/bundled_headers.h"
#include "daemon/compiler/files/pch_memory.h"
#include "daemon/compiler/sandbox/interference.h"
#include "daemon/compiler/sandbox/sandbox.h"
#include "proto/cuda/source_text.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/vector.h"

/* NVRTC resolves ".." by text to tell whether it has read a guarded header. In a shallow working
 * directory it would take "../../a.h" for "../a.h" and skip the header, so the fake is deep. */
#define WORKDIR_TOP "/.kcache-workdir"
#define EIGHT_LEVELS "/.k/.k/.k/.k/.k/.k/.k/.k"
static const char fake_workdir[] = WORKDIR_TOP EIGHT_LEVELS EIGHT_LEVELS EIGHT_LEVELS EIGHT_LEVELS;

struct known_file {
    struct map_node node;
    struct probed_message file;
    struct span text;      /* as NVRTC reads it; NULL until it is opened */
    struct buffer cleaned; /* holds `text`, if that differs from the file's contents */
    bool is_listed;        /* in `opened` */
    bool lacks_contents;   /* a toolkit's file that came from a PCH's list */
    char bytes[];          /* the path, then the contents */
};

/* A header in the PCH that may have #pragma once. */
struct pch_header {
    uint64_t device, inode;
    const struct known_file *harmless; /* if not NULL, opening this very path again is safe */
};

static struct {
    const struct job_message *job; /* NULL outside a compile */
    file_source source;
    struct map known;
    struct absent_paths absent;
    const char *workdir;
    struct buffer program_directory; /* absolute */
    const char *first_unreadable;
    struct buffer asked, opened; /* lists of paths */
    struct buffer problem;
    VECTOR(struct pch_header) read_once;
    bool missed_pragma_once;
} state;

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;

void virtual_files_begin(const struct job_message *job, file_source source) {
    assert(!state.job);
    state.job = job;
    state.source = source;
    state.workdir = job->workdir.size ? job->workdir.data : fake_workdir;
    if (job->shell_workdir.size)
        setenv("PWD", job->shell_workdir.data, 1);

    SCOPED_BUFFER(directory);
    buffer_printf(&directory, "%s/%.*s", job->name.data[0] == '/' ? "" : state.workdir,
                  SPAN_FORMAT(path_directory(job->name)));
    path_append_normal(&state.program_directory, buffer_span(&directory));
}

static void free_known(struct map_node *node) {
    buffer_free(&((struct known_file *)node)->cleaned);
    free(node);
}

void virtual_files_end(void) {
    map_clear(&state.known, free_known);
    absent_paths_free(&state.absent);
    buffer_free(&state.asked);
    buffer_free(&state.opened);
    buffer_free(&state.problem);
    vector_free(&state.read_once);
    buffer_free(&state.program_directory);
    state.job = NULL;
    state.first_unreadable = NULL;
}

const char *virtual_files_first_unreadable(void) {
    return state.first_unreadable;
}

const char *virtual_files_problem(void) {
    return state.problem.size > 0 ? buffer_text(&state.problem) : NULL;
}

static const char *without_workdir(const char *path) {
    size_t length = strlen(state.workdir);
    return strncmp(path, state.workdir, length) == 0 && path[length] == '/' ? path + length + 1
                                                                            : path;
}

bool virtual_files_next_opened(struct job_text *text) {
    struct span rest = span_skip(buffer_span(&state.opened), text->opened_offset), path;
    if (!wire_list_next(&rest, &path))
        return false;
    const struct known_file *known = (struct known_file *)map_find(&state.known, path);
    assert(known);
    text->path = span_text(without_workdir(path.data));
    text->contents = known->text;
    text->is_from_client = known->file.device == DEVICE_OF_CLIENT_FILES;
    text->opened_offset = state.opened.size - rest.size;
    return true;
}

static const char *as_client_sees(const char *path) {
    return state.workdir == fake_workdir ? without_workdir(path) : path;
}

static bool is_workdir(const char *path) {
    return strcmp(path, ".") == 0 || strcmp(path, state.workdir) == 0 ||
           span_is(state.job->shell_workdir, path);
}

static bool is_only_a_label(const char *path) {
    /* An output that has the working directory also has the size and mtime of the source's file. */
    if (state.job->workdir.size && path[0] == '/' &&
        !span_starts_with(span_text(without_workdir(path)), span_text("__nv_")))
        return false;
    const char *relative = without_workdir(path);
    if (span_is(state.job->name, relative) || span_is(state.job->name, path) ||
        span_is(buffer_span(&state.program_directory), path) ||
        (strncmp(relative, "__nv_", strlen("__nv_")) == 0 && !strchr(relative, '/')))
        return true;
    struct span rest = state.job->headers;
    for (struct named_text header; wire_list_next_message(&rest, &named_text_schema, &header);) {
        if (span_is(header.name, relative))
            return true;
    }
    return false;
}

static struct known_file *add_known(const char *path, struct probed_message file) {
    size_t path_size = strlen(path) + 1;
    struct known_file *known = must_alloc(sizeof *known + path_size + file.contents.size);
    memcpy(known->bytes, path, path_size);
    memcpy(known->bytes + path_size, file.contents.data, file.contents.size);
    known->file = file;
    known->file.contents.data = known->bytes + path_size;
    map_insert(&state.known, &known->node, span_text(known->bytes));
    if (file.state == FILE_UNREADABLE && !state.first_unreadable)
        state.first_unreadable = known->bytes;
    return known;
}

static struct known_file *ask_source(const char *path) {
    /* Paths that are ruled out can number millions, so they are not remembered one by one. */
    static struct known_file ruled_out = {.file = {.state = FILE_ABSENT, .contents = {"", 0}}};
    struct probed_message file;
    if (!bundled_headers_answer(state.workdir, path, &file)) {
        if (absent_paths_rule_out(&state.absent, span_text(path)))
            return &ruled_out;
        state.source(path, &file);
        if (file.state == FILE_ABSENT) /* a listing would overwrite what this points to */
            file.contents = span_text("");
        absent_paths_learn(&state.absent, span_text(path), &file, state.source);
    }
    wire_list_add(&state.asked, span_text(path));
    return add_known(path, file);
}

static struct known_file *fetch_contents(struct known_file *placeholder) {
    map_remove(&state.known, &placeholder->node);
    struct known_file *known = ask_source(placeholder->bytes);
    known->is_listed = placeholder->is_listed;
    free_known(&placeholder->node);
    return known;
}

static void note_opening(const struct known_file *known) {
    vector_for_each (header, &state.read_once)
        state.missed_pragma_once |= header->device == known->file.device &&
                                    header->inode == known->file.inode && header->harmless != known;
}

static void prepare_text(struct known_file *known) {
    SCOPED_BUFFER(problem);
    known->text = known->file.contents;
    if (known->file.state != FILE_REGULAR)
        return;
    if (!known->is_listed)
        wire_list_add(&state.opened, known->node.key);
    known->is_listed = true;
    if (!job_is_raw(state.job) && known->file.device == DEVICE_OF_CLIENT_FILES &&
        !source_text_clean(&known->text, &known->cleaned, known->node.key, &problem) &&
        state.problem.size == 0)
        state.problem = buffer_take(&problem);
}

/* With the real working directory, NVRTC 13.1 and later open a header by its absolute path, and
 * stat it by its relative path as they write a PCH. The daemon lets the job that makes a PCH ask
 * only about paths that an ordinary compile has asked about. */
static struct known_file *find_by_absolute_path(const char *path) {
    const struct span workdirs[] = {state.job->workdir, state.job->shell_workdir};
    struct map_node *found = NULL;
    for (size_t i = 0; !found && path[0] != '/' && i < COUNT_OF(workdirs); i++) {
        SCOPED_BUFFER(absolute);
        buffer_printf(&absolute, "%.*s/%s", SPAN_FORMAT(workdirs[i]), path);
        found = workdirs[i].size > 0 ? map_find(&state.known, buffer_span(&absolute)) : NULL;
    }
    return (struct known_file *)found;
}

/* Returns NULL, with errno set, for an unusable path. A label is asked about only when opened. */
static const struct known_file *look_up(const char *path, bool is_opening) {
    pthread_mutex_lock(&state_lock);
    struct known_file *known =
        (struct known_file *)map_find(&state.known, span_text(as_client_sees(path)));
    if (!known && !is_opening && !is_only_a_label(path))
        known = find_by_absolute_path(path);
    if (!known && (is_opening || !is_only_a_label(path)))
        known = ask_source(as_client_sees(path));
    else if (known && known->lacks_contents)
        known = fetch_contents(known);
    if (known && is_opening && !known->text.data)
        prepare_text(known);
    if (known && is_opening)
        note_opening(known);
    pthread_mutex_unlock(&state_lock);

    if (known && (known->file.state == FILE_REGULAR || known->file.state == FILE_DIRECTORY))
        return known;
    errno = known && known->file.state == FILE_UNREADABLE ? EACCES : ENOENT;
    return NULL;
}

struct probed_message virtual_files_read(const char *path) {
    path = as_client_sees(path);
    struct known_file *known = (struct known_file *)map_find(&state.known, span_text(path));
    if (!known)
        known = ask_source(path);
    return (known->lacks_contents ? fetch_contents(known) : known)->file;
}

bool virtual_files_shows_fake_workdir(struct span output) {
    return state.workdir == fake_workdir && span_contains(output, WORKDIR_TOP);
}

/* What a PCH records about each path that was asked about while the PCH was made. */
struct saved_file {
    struct span path;
    struct span file; /* a probed_message; a toolkit's file has its contents left out */
    uint64_t was_opened, may_be_read_once;
};

// clang-format off
SCHEMA(saved_file, STRICT,
       FIELD(saved_file, 1, BYTES, path),
       FIELD(saved_file, 2, BYTES, file),
       FIELD(saved_file, 3, NUMBER, was_opened),
       FIELD(saved_file, 4, NUMBER, may_be_read_once));
// clang-format on

static void save_file(const struct known_file *known, struct buffer *list) {
    SCOPED_BUFFER(encoded);
    struct probed_message file = known->file;
    if (file.device == DEVICE_OF_TOOLKIT)
        file.contents.size = 0;
    wire_encode(&encoded, &probed_schema, &file);
    wire_list_add_message(
        list, &saved_file_schema,
        &(struct saved_file){known->node.key, buffer_span(&encoded), known->is_listed,
                             known->is_listed && span_contains(known->text, "once")});
}

void virtual_files_save_for_pch(struct buffer *list) {
    wire_for_each (path, buffer_span(&state.opened))
        save_file((struct known_file *)map_find(&state.known, path), list);
    wire_for_each (path, buffer_span(&state.asked)) {
        const struct known_file *known = (struct known_file *)map_find(&state.known, path);
        if (!known->is_listed)
            save_file(known, list);
    }
}

bool virtual_files_load_from_pch(struct span list) {
    struct probed_message file;
    for (struct saved_file saved_file;
         wire_list_next_message(&list, &saved_file_schema, &saved_file);) {
        if (wire_decode(saved_file.file, &probed_schema, &file) < 0 ||
            (state.job->workdir.size == 0 && is_only_a_label(saved_file.path.data)))
            return false;
        struct known_file *known = add_known(saved_file.path.data, file);
        known->lacks_contents = file.device == DEVICE_OF_TOOLKIT;
        if (saved_file.was_opened)
            prepare_text(known);
        /* A macro can hide #pragma once, and NVRTC then heeds the pragma only under the same
         * path. */
        struct pch_header header = {file.device, file.inode,
                                    saved_file.may_be_read_once ? NULL : known};
        if (saved_file.may_be_read_once || (saved_file.was_opened && !known->lacks_contents))
            vector_push(&state.read_once, header);
    }
    return true;
}

void virtual_files_forget_opened(void) {
    wire_for_each (path, buffer_span(&state.opened)) {
        struct known_file *known = (struct known_file *)map_find(&state.known, path);
        known->is_listed = false;
        known->text = span_of(NULL, 0);
        buffer_free(&known->cleaned);
    }
    state.opened.size = state.read_once.count = 0;
}

bool virtual_files_missed_pragma_once(void) {
    return state.missed_pragma_once;
}

static int virtual_stat(const char *path, struct stat *status) {
    static const struct known_file workdir = {.file = {.state = FILE_DIRECTORY, .inode = 1}};
    if (!state.job)
        return fstatat(AT_FDCWD, path, status, 0);
    int result = 0;
    if (pch_memory_stat(path, status, &result))
        return result;
    /* NVRTC's installer of headers only asks whether the folders that it needs are there. */
    const struct known_file *known =
        bundled_headers_are_unpacking() || is_workdir(path) ? &workdir : look_up(path, false);
    if (!known)
        return -1;
    const struct probed_message *file = &known->file;
    *status = (struct stat){
        .st_dev = file->device,
        .st_ino = file->inode,
        .st_mode = file->state == FILE_DIRECTORY ? S_IFDIR | 0555 : S_IFREG | 0444,
        .st_nlink = 1,
        .st_size = (off_t)file->contents.size,
        .st_mtim.tv_sec = (time_t)file->mtime,
    };
    return 0;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
INTERPOSED FILE *fopen(const char *path, const char *mode) {
    if (!state.job) {
        FILE *(*real_fopen)(const char *, const char *);
        *(void **)&real_fopen = dlsym(RTLD_NEXT, "fopen");
        return real_fopen(path, mode);
    }
    FILE *stream = NULL;
    if (pch_memory_open(path, &stream))
        return stream;
    if (bundled_headers_are_unpacking())
        return bundled_headers_open(path, mode);
    if (mode[0] != 'r' || strchr(mode, '+')) {
        interference_note(
            FAILURE_INVALID,
            "an option makes NVRTC write a file, which a cached compile cannot do; remove it");
        errno = EROFS;
        return NULL;
    }
    const struct known_file *known = look_up(path, true);
    stream = known ? fmemopen((void *)known->text.data, known->text.size, "r") : NULL;
    if (stream) /* NVRTC reads a byte at a time, and each read would take a lock */
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

INTERPOSED FILE *fopen64(const char *path, const char *mode) {
    return fopen(path, mode);
}

#define DEFINE_STAT(name, versioned_name, status_type)                                             \
    INTERPOSED int name(const char *path, struct status_type *status) {                            \
        return virtual_stat(path, (struct stat *)status);                                          \
    }                                                                                              \
    INTERPOSED int versioned_name(int version, const char *path, struct status_type *status);      \
    INTERPOSED int versioned_name(int version, const char *path, struct status_type *status) {     \
        (void)version;                                                                             \
        return virtual_stat(path, (struct stat *)status);                                          \
    }
_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "NVRTC exists for 64 bits alone");
DEFINE_STAT(stat, __xstat, stat)
DEFINE_STAT(stat64, __xstat64, stat64)
DEFINE_STAT(lstat, __lxstat, stat)
DEFINE_STAT(lstat64, __lxstat64, stat64)

INTERPOSED char *getcwd(char *out, size_t size) {
    const char *workdir = state.job ? state.workdir : "/";
    if (!out)
        return strdup(workdir);
    if (strlen(workdir) >= size) {
        errno = ERANGE;
        return NULL;
    }
    return memcpy(out, workdir, strlen(workdir) + 1);
}

/* libc's ctime would try to read the time zone again, fail, and give __TIME__ in UTC. */
INTERPOSED char *ctime(const time_t *when) {
    static char text[32];
    return ctime_r(when, text);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
