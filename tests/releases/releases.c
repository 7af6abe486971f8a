#include "tests/releases/releases.h"

#include <glob.h>
#include <stdlib.h>

static const char *wheels_of(enum release release) {
    const char *folder = getenv("KCACHE_TEST_PYTHON");
    if (!folder)
        skip();
    return text("%s/%s", folder, release == OLDEST ? "12" : "newest");
}

const char *release_library(enum release release) {
    glob_t found;
    require(glob(text("%s/nvidia/*/lib/libnvrtc.so.*", wheels_of(release)), 0, NULL, &found) == 0);
    const char *library = text("%s", found.gl_pathv[0]);
    globfree(&found);
    return library;
}

struct daemon *release_daemon(const char *name, enum release release, const char *const *flags) {
    const char *const *own =
        WORDS("--toolkit", wheels_of(release), "--cache-dir", text("cache-%s-%d", name, release));
    return daemon_start(name, flags ? joined(own, flags) : own);
}
