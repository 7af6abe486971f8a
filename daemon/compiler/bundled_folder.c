#include "daemon/compiler/bundled_folder.h"

#include "daemon/base/alloc.h"
#include "daemon/compiler/mishap.h"
#include "daemon/compiler/virtual_files.h"

/* The folder over which the library's headers lie, as the option spells it. */
static char *covered;

bool bundled_folder_open(struct span folder, header_installer install, int major, int minor,
                         struct product *product) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(version);
    if (covered) /* by an earlier try of the same job */
        return true;
    buffer_printf(&path, "%.*s/" BUNDLED_MARKER, SPAN_FORMAT(folder));
    buffer_printf(&version, "\nformat_version=1\ncuda_major=%d\ncuda_minor=%d\n", major, minor);
    struct probed_message marker = files_look_at(buffer_text(&path));
    if (marker.state != FILE_ABSENT)
        return span_contains(marker.contents, buffer_text(&version)) ||
               product_fail(product, FAILURE_INVALID,
                            "%s does not say that its folder has the headers of NVRTC %d.%d; give "
                            "--use-bundled-headers another folder",
                            buffer_text(&path), major, minor);
    if (!unpacked_headers_load(install))
        return product_fail(product, FAILURE_INVALID,
                            "kcache cannot unpack the bundled headers of NVRTC %d.%d; give their "
                            "folders with -I instead, or upgrade kcache",
                            major, minor);
    covered = must_copy(folder);
    return true;
}

/* Appends the absolute path without "." and repeated slashes. Only the client could tell where a
 * ".." leads, so those stay. */
static void append_plain(struct buffer *out, const char *workdir, const char *path) {
    const char *parts[] = {path[0] == '/' ? "" : workdir, path};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (struct span rest = span_text(parts[i]); rest.size > 0;) {
            struct span name = span_cut(&rest, '/');
            if (name.size > 0 && !span_is(name, "."))
                buffer_printf(out, "/%.*s", SPAN_FORMAT(name));
        }
    }
}

/* Follows a path through the archive one name at a time, as the kernel would. */
static bool walk(struct span rest, struct probed_message *file) {
    SCOPED_BUFFER(place);
    bool is_found = unpacked_headers_find(buffer_span(&place), file);
    for (span_strip(&rest, "/"); is_found && rest.size > 0;) {
        struct span name = span_cut(&rest, '/');
        if (file->state != FILE_DIRECTORY || (span_is(name, "..") && place.size == 0))
            return false;
        if (span_is(name, ".."))
            place.size = (size_t)((char *)memrchr(place.data, '/', place.size) - place.data);
        else
            buffer_printf(&place, "/%.*s", SPAN_FORMAT(name));
        is_found = unpacked_headers_find(must_span(&place), file);
    }
    return is_found;
}

bool bundled_folder_answer(const char *workdir, const char *path, struct probed_message *file) {
    SCOPED_BUFFER(folder);
    SCOPED_BUFFER(plain);
    if (!covered)
        return false;
    append_plain(&folder, workdir, covered);
    append_plain(&plain, workdir, path);
    struct span rest = must_span(&plain);
    if (!span_strip(&rest, buffer_text(&folder)) || (rest.size > 0 && rest.data[0] != '/'))
        return false;
    if (walk(rest, file))
        return true;
    /* The client lacks the folders that such a path passes through, and would call it absent. */
    if (span_contains(rest, "/../"))
        mishap_note(FAILURE_INVALID,
                    "a header is sought through \"..\" in the folder of --use-bundled-headers, "
                    "which kcache does not create; include it by a path without \"..\"");
    return false;
}
