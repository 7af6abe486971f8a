#include "client/dropin/nvrtc/folder.h"

#include <errno.h>
#include <sys/stat.h>

static bool is_absent(const char *path) {
    struct stat status;
    return stat(path, &status) < 0 && errno == ENOENT;
}

static bool is_mentioned(const char *folder, const char *const *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strstr(strings[i], folder) || strstr(strings[i], FIXED_FOLDER))
            return true;
    }
    return false;
}

/* A relative folder is not random, and one that the program mentions may name in-memory headers. */
struct span replaceable_folder(const struct program *program) {
    SCOPED_BUFFER(copy);
    const char *name = strings_of(&program->texts)[1], *slash = strrchr(name, '/');
    struct span folder = span_of(name, name[0] == '/' ? (size_t)(slash - name) : 0);
    buffer_append(&copy, folder);
    const char *path = buffer_text(&copy);
    bool is_replaceable =
        copy.size > 0 && is_absent(path) && is_absent(FIXED_FOLDER) &&
        !is_mentioned(path, strings_of(&program->texts), 1) &&
        !is_mentioned(path, strings_of(&program->headers), strings_count(&program->headers)) &&
        !is_mentioned(path, strings_of(&program->options), strings_count(&program->options));
    return is_replaceable ? folder : span_text("");
}
