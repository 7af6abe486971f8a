#include "util/path.h"

struct span path_directory(struct span path) {
    const char *slash = memrchr(path.data, '/', path.size);
    if (!slash)
        return span_of("", 0);
    return span_of(path.data, slash == path.data ? 1 : (size_t)(slash - path.data));
}

struct span path_file_name(struct span path) {
    const char *slash = memrchr(path.data, '/', path.size);
    return slash ? span_skip(path, (size_t)(slash + 1 - path.data)) : path;
}

void path_append_normal(struct buffer *out, struct span path) {
    size_t start = out->size;
    while (path.size > 0) {
        struct span part = span_cut(&path, '/');
        if (span_is(part, "..")) {
            while (out->size > start && out->data[--out->size] != '/') {
            }
        } else if (part.size > 0 && !span_is(part, ".")) {
            buffer_append_text(out, "/");
            buffer_append(out, part);
        }
    }
    if (out->size == start)
        buffer_append_text(out, "/");
}

void path_append_plain(struct buffer *out, struct span path) {
    size_t start = out->size;
    bool is_absolute = path.size > 0 && path.data[0] == '/';
    const char *top = is_absolute ? "/" : path.size > 0 ? "." : "";
    while (path.size > 0) {
        struct span part = span_cut(&path, '/');
        if (part.size == 0 || span_is(part, "."))
            continue;
        buffer_append_text(out, is_absolute || out->size > start ? "/" : "");
        buffer_append(out, part);
    }
    if (out->size == start)
        buffer_append_text(out, top);
}

bool path_is_within(struct span path, struct span directory) {
    if (directory.size == 0 || !span_starts_with(path, directory))
        return false;
    return path.size == directory.size || path.data[directory.size] == '/' ||
           directory.data[directory.size - 1] == '/';
}

struct span path_without_dots(struct span path) {
    while (span_starts_with(path, span_text("/./")))
        path = span_skip(path, strlen("/."));
    return path;
}
