/*
 * NVRTC reaches every header through fopen and the stat family. This executable exports functions
 * of those names, so the loader binds NVRTC to them rather than to libc. They answer from what the
 * daemon sends, and the daemon thereby learns every file that a compile depends on. Anything that
 * slipped past them would meet the seccomp filter, not the disk.
 *
 * Every compile also stats names that only label text in memory, and the working directory. Those
 * are answered here, which keeps them out of the manifest. Unless the job carries the client's
 * working directory, NVRTC is told a made-up one, and paths beneath it turn relative again.
 */
#include "daemon/compiler/virtual_files.h"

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

#include "daemon/base/alloc.h"
#include "daemon/compiler/absences.h"
#include "daemon/compiler/bundled_folder.h"
#include "daemon/compiler/mishap.h"
#include "daemon/compiler/pch_memory.h"
#include "proto/cuda/source_text.h"
#include "util/map.h"
#include "util/path.h"

#define INTERPOSED __attribute__((visibility("default")))

/* NVRTC resolves ".." by text to tell whether it has read a guarded header. In a shallow folder it
 * would take "../../a.h" for "../a.h", and skip it. */
#define WORKDIR_TOP "/.kcache-workdir"
#define EIGHT_LEVELS "/.k/.k/.k/.k/.k/.k/.k/.k"
static const char made_up_workdir[] =
    WORKDIR_TOP EIGHT_LEVELS EIGHT_LEVELS EIGHT_LEVELS EIGHT_LEVELS;

struct known_file {
    struct map_node node;
    struct probed_message file;
    struct span text;      /* as NVRTC reads it; NULL until it is opened */
    struct buffer cleaned; /* holds that, if it differs from the contents */
    bool is_listed;        /* in `opened` */
    bool lacks_contents;   /* an inherited one of the toolkit */
    char bytes[];          /* the path, then the contents */
};

struct inherited_file {
    uint64_t device, inode;
    const struct known_file *harmless; /* the same path again, if its text has no #pragma once */
};

static struct {
    const struct job_message *job; /* NULL outside a compile */
    file_source source;
    struct map known;
    struct absences absences;
    const char *workdir;
    struct buffer program_directory; /* absolute */
    const char *first_unreadable;
    struct buffer asked, opened; /* lists of paths */
    struct buffer problem;
    struct buffer read_once; /* of inherited_file: those that may have #pragma once */
    bool has_read_once_twice;
} state;

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;

void files_begin(const struct job_message *job, file_source source) {
    state.job = job;
    state.source = source;
    state.workdir = job->workdir.size ? job->workdir.data : made_up_workdir;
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

void files_end(void) {
    map_clear(&state.known, free_known);
    absences_free(&state.absences);
    buffer_free(&state.asked);
    buffer_free(&state.opened);
    buffer_free(&state.problem);
    buffer_free(&state.read_once);
    buffer_free(&state.program_directory);
    state.job = NULL;
    state.first_unreadable = NULL;
}

const char *files_first_unreadable(void) {
    return state.first_unreadable;
}

const char *files_problem(void) {
    return state.problem.size > 0 ? buffer_text(&state.problem) : NULL;
}

static const char *without_workdir(const char *path) {
    size_t length = strlen(state.workdir);
    return strncmp(path, state.workdir, length) == 0 && path[length] == '/' ? path + length + 1
                                                                            : path;
}

void files_each_opened(void (*visit)(void *, struct span, struct span, bool), void *owner) {
    wire_for_each (path, buffer_span(&state.opened)) {
        const struct known_file *known = (struct known_file *)map_find(&state.known, path);
        visit(owner, span_text(without_workdir(path.data)), known->text,
              known->file.device == DEVICE_OF_CLIENT_FILES);
    }
}

static const char *as_client_sees(const char *path) {
    return state.workdir == made_up_workdir ? without_workdir(path) : path;
}

static bool is_workdir(const char *path) {
    return strcmp(path, ".") == 0 || strcmp(path, state.workdir) == 0 ||
           span_is(state.job->shell_workdir, path);
}

static bool is_only_a_label(const char *path) {
    /* With the working directory in the output, so are the program file's size and mtime. */
    if (state.job->workdir.size && path[0] == '/' &&
        !span_starts_with(span_text(without_workdir(path)), span_text("__nv_")))
        return false;
    const char *relative = without_workdir(path);
    if (span_is(state.job->name, relative) || span_is(state.job->name, path) ||
        span_is(buffer_span(&state.program_directory), path) ||
        (strncmp(relative, "__nv_", strlen("__nv_")) == 0 && !strchr(relative, '/')))
        return true;
    struct named_text header;
    for (struct span rest = state.job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);) {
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
    /* Such paths can number millions, so they are not remembered one by one. */
    static struct known_file ruled_out = {.file = {.state = FILE_ABSENT, .contents = {"", 0}}};
    struct probed_message file;
    if (!bundled_folder_answer(state.workdir, path, &file)) {
        if (absences_rule_out(&state.absences, span_text(path)))
            return &ruled_out;
        state.source(path, &file);
        if (file.state == FILE_ABSENT) /* a listing would overwrite what this points to */
            file.contents = span_text("");
        absences_learn(&state.absences, span_text(path), &file, state.source);
    }
    wire_list_add(&state.asked, span_text(path));
    return add_known(path, file);
}

static struct known_file *fetch_contents(struct known_file *hollow) {
    map_remove(&state.known, &hollow->node);
    struct known_file *known = ask_source(hollow->bytes);
    known->is_listed = hollow->is_listed;
    free_known(&hollow->node);
    return known;
}

static void note_opening(const struct known_file *known) {
    const struct inherited_file *all = (const struct inherited_file *)state.read_once.data;
    for (size_t i = 0; i < state.read_once.size / sizeof *all; i++)
        state.has_read_once_twice |= all[i].device == known->file.device &&
                                     all[i].inode == known->file.inode && all[i].harmless != known;
}

static void prepare_text(struct known_file *known) {
    SCOPED_BUFFER(problem);
    known->text = known->file.contents;
    if (known->file.state != FILE_REGULAR)
        return;
    if (!known->is_listed)
        wire_list_add(&state.opened, known->node.key);
    known->is_listed = true;
    if (!(state.job->flags & COMPILE_RAW) && known->file.device == DEVICE_OF_CLIENT_FILES &&
        !source_text_clean(&known->text, &known->cleaned, known->node.key, &problem) &&
        state.problem.size == 0)
        state.problem = buffer_take(&problem);
}

/* With the real working directory, NVRTC 13.1 and later open a header by its absolute path, and
 * stat it by its relative one as they write a PCH. The daemon lets a maker ask only about paths
 * that an ordinary compile has asked about. */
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

/* NULL, with errno set, for a path that cannot be used. A label is asked about only if opened. */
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

struct probed_message files_look_at(const char *path) {
    path = as_client_sees(path);
    struct known_file *known = (struct known_file *)map_find(&state.known, span_text(path));
    if (!known)
        known = ask_source(path);
    return (known->lacks_contents ? fetch_contents(known) : known)->file;
}

bool files_shows_made_up_workdir(struct span output) {
    return state.workdir == made_up_workdir && span_contains(output, WORKDIR_TOP);
}

struct heirloom {
    struct span path;
    struct span file; /* a probed_message; of the toolkit's, without contents */
    uint64_t was_opened, may_be_read_once;
};

// clang-format off
SCHEMA(heirloom, STRICT,
       FIELD(heirloom, 1, BYTES, path),
       FIELD(heirloom, 2, BYTES, file),
       FIELD(heirloom, 3, NUMBER, was_opened),
       FIELD(heirloom, 4, NUMBER, may_be_read_once));
// clang-format on

static void bequeath(const struct known_file *known, struct buffer *legacy) {
    SCOPED_BUFFER(encoded);
    struct probed_message file = known->file;
    if (file.device == DEVICE_OF_TOOLKIT)
        file.contents.size = 0;
    wire_encode(&encoded, &probed_schema, &file);
    wire_list_add_message(
        legacy, &heirloom_schema,
        &(struct heirloom){known->node.key, buffer_span(&encoded), known->is_listed,
                           known->is_listed && span_contains(known->text, "once")});
}

void files_bequeath(struct buffer *legacy) {
    wire_for_each (path, buffer_span(&state.opened))
        bequeath((struct known_file *)map_find(&state.known, path), legacy);
    wire_for_each (path, buffer_span(&state.asked)) {
        const struct known_file *known = (struct known_file *)map_find(&state.known, path);
        if (!known->is_listed)
            bequeath(known, legacy);
    }
}

bool files_inherit(struct span legacy) {
    struct probed_message file;
    for (struct heirloom heirloom; wire_list_next_message(&legacy, &heirloom_schema, &heirloom);) {
        if (wire_decode(heirloom.file, &probed_schema, &file) < 0 ||
            (state.job->workdir.size == 0 && is_only_a_label(heirloom.path.data)))
            return false;
        struct known_file *known = add_known(heirloom.path.data, file);
        known->lacks_contents = file.device == DEVICE_OF_TOOLKIT;
        if (heirloom.was_opened)
            prepare_text(known);
        /* A macro can hide the pragma, and NVRTC then heeds it only under the same path. */
        struct inherited_file inherited = {file.device, file.inode,
                                           heirloom.may_be_read_once ? NULL : known};
        if (heirloom.may_be_read_once || (heirloom.was_opened && !known->lacks_contents))
            buffer_append(&state.read_once, span_of(&inherited, sizeof inherited));
    }
    return true;
}

void files_disinherit(void) {
    wire_for_each (path, buffer_span(&state.opened)) {
        struct known_file *known = (struct known_file *)map_find(&state.known, path);
        known->is_listed = false;
        known->text = span_of(NULL, 0);
        buffer_free(&known->cleaned);
    }
    state.opened.size = state.read_once.size = 0;
}

bool files_has_read_once_twice(void) {
    return state.has_read_once_twice;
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
        unpacked_headers_are_loading() || is_workdir(path) ? &workdir : look_up(path, false);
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

static FILE *virtual_fopen(const char *path, const char *mode) {
    if (!state.job) {
        FILE *(*real_fopen)(const char *, const char *);
        *(void **)&real_fopen = dlsym(RTLD_NEXT, "fopen");
        return real_fopen(path, mode);
    }
    FILE *stream = NULL;
    if (pch_memory_open(path, &stream))
        return stream;
    if (unpacked_headers_are_loading())
        return unpacked_headers_open(path, mode);
    if (mode[0] != 'r' || strchr(mode, '+')) {
        mishap_note(
            FAILURE_INVALID,
            "an option makes NVRTC write a file, which a cached compile cannot do; remove it");
        errno = EROFS;
        return NULL;
    }
    const struct known_file *known = look_up(path, true);
    stream = known ? fmemopen((void *)known->text.data, known->text.size, "r") : NULL;
    if (stream) /* NVRTC reads a byte at a time, and each would take a lock */
        __fsetlocking(stream, FSETLOCKING_BYCALLER);
    return stream;
}

/* The names and parameter lists are libc's. */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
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

INTERPOSED FILE *fopen(const char *path, const char *mode) {
    return virtual_fopen(path, mode);
}

INTERPOSED FILE *fopen64(const char *path, const char *mode) {
    return virtual_fopen(path, mode);
}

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

/* libc's would try to read the time zone again, fail, and give __TIME__ in UTC. */
INTERPOSED char *ctime(const time_t *when) {
    static char text[32];
    return ctime_r(when, text);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
