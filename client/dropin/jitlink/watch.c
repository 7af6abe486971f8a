#include "client/dropin/jitlink/watch.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/dropin/loader/objects.h"
#include "proto/wire.h"
#include "util/text.h"

static _Thread_local struct link_watch *current;

/* Counts events on threads that have no watch, such as those that the library starts for
 * -split-compile. Any call that was running at the time may have caused them. */
static _Atomic uint64_t unwatched_events;

static void record_side_effect(void) {
    if (current)
        current->has_side_effects = true;
    else
        unwatched_events++;
}

static FILE *record_stream(FILE *stream) {
    if (stream == stdout || stream == stderr)
        record_side_effect();
    return stream;
}

static bool is_input(const char *path) {
    return current && current->input_path && strcmp(path, current->input_path) == 0;
}

static void append_stamp(struct buffer *stamps, const char *path, const struct stat *status) {
    buffer_append_text(stamps, "source file ");
    text_append_line(stamps, span_text(path));
    if (status)
        buffer_printf(stamps, ", %lld bytes, modified at %lld\n", (long long)status->st_size,
                      (long long)status->st_mtime);
    else
        buffer_append_text(stamps, ", absent\n");
}

void watch_append_stamps(struct buffer *stamps, struct span paths) {
    struct stat status;
    wire_for_each (path, paths)
        append_stamp(stamps, path.data, stat(path.data, &status) == 0 ? &status : NULL);
}

static int watched_stat(const char *path, struct stat *status) {
    int result = stat(path, status), error = errno;
    if (!current) {
        unwatched_events++;
    } else if (!is_input(path) && !wire_list_has(buffer_span(&current->paths), span_text(path))) {
        wire_list_add(&current->paths, span_text(path));
        append_stamp(&current->stamps, path, result == 0 ? status : NULL);
    }
    errno = error;
    return result;
}

/* This is how code that was built against a glibc older than 2.33 calls stat. */
static int watched_xstat(int version, const char *path, struct stat *status) {
    (void)version;
    return watched_stat(path, status);
}

static FILE *watched_fopen(const char *path, const char *mode) {
    if (!is_input(path))
        record_side_effect();
    return fopen(path, mode);
}

static char *watched_getcwd(char *path, size_t size) {
    record_side_effect();
    return getcwd(path, size);
}

__attribute__((format(printf, 2, 0))) static int watched_vfprintf(FILE *stream, const char *format,
                                                                  va_list arguments) {
    return vfprintf(record_stream(stream), format, arguments);
}

PRINTF_LIKE(2) static int watched_fprintf(FILE *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int result = watched_vfprintf(stream, format, arguments);
    va_end(arguments);
    return result;
}

PRINTF_LIKE(1) static int watched_printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int result = watched_vfprintf(stdout, format, arguments);
    va_end(arguments);
    return result;
}

static int watched_puts(const char *line) {
    record_side_effect();
    return puts(line);
}

static int watched_fputs(const char *text, FILE *stream) {
    return fputs(text, record_stream(stream));
}

static size_t watched_fwrite(const void *items, size_t size, size_t count, FILE *stream) {
    return fwrite(items, size, count, record_stream(stream));
}

static ssize_t watched_write(int fd, const void *bytes, size_t size) {
    if (fd == STDOUT_FILENO || fd == STDERR_FILENO)
        record_side_effect();
    return write(fd, bytes, size);
}

enum { SEARCH_GOES_ON, IMPORTS_REPLACED, IMPORTS_NOT_REPLACED };

/* nvJitLink prints problems with vfprintf, so a release without that import is not cached. */
static int watch_if_library(struct dl_phdr_info *object, size_t size, void *map) {
    (void)size;
    static const struct import imports[] = {
        {"vfprintf", (void *)watched_vfprintf}, {"fprintf", (void *)watched_fprintf},
        {"printf", (void *)watched_printf},     {"puts", (void *)watched_puts},
        {"fputs", (void *)watched_fputs},       {"fwrite", (void *)watched_fwrite},
        {"write", (void *)watched_write},       {"fopen", (void *)watched_fopen},
        {"getcwd", (void *)watched_getcwd},     {"stat", (void *)watched_stat},
        {"__xstat", (void *)watched_xstat},
    };
    if (object->dlpi_addr != ((const struct link_map *)map)->l_addr)
        return SEARCH_GOES_ON;
    return object_replace_imports(object, imports, COUNT_OF(imports)) ? IMPORTS_REPLACED
                                                                      : IMPORTS_NOT_REPLACED;
}

/* dl_iterate_phdr holds a lock, so no thread protects a page while another writes to it. */
bool watch_install(void *library) {
    struct link_map *map = NULL;
    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 &&
           dl_iterate_phdr(watch_if_library, map) == IMPORTS_REPLACED;
}

void watch_begin(struct link_watch *watch) {
    watch->unwatched_events_before = unwatched_events;
    current = watch;
}

void watch_end(struct link_watch *watch) {
    current = NULL;
    watch->has_side_effects |= unwatched_events != watch->unwatched_events_before;
}

void watch_free(struct link_watch *watch) {
    buffer_free(&watch->paths);
    buffer_free(&watch->stamps);
}
