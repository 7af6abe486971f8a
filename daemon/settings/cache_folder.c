#include "daemon/settings/cache_folder.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <unistd.h>

#include "proto/locations.h"
#include "proto/user_daemon.h"
#include "util/alloc.h"
#include "util/fast_hash.h"
#include "util/file_systems.h"
#include "util/path.h"
#include "util/text.h"

/* No store can open beneath this path. The daemon then runs from memory, and status shows the rest
 * of the path, which says why. */
#define NOWHERE "/dev/null/"

static char *usual_folder(void) {
    const char *base = environment_value("XDG_CACHE_HOME"), *home = environment_value("HOME");
    if (base && base[0] == '/')
        return must_format("%s/kcache", base);
    const struct passwd *user = home ? NULL : getpwuid(geteuid());
    if (!home && !user)
        return must_format(NOWHERE "no-home-folder/set-XDG_CACHE_HOME");
    home = home ? home : user->pw_dir;
    return must_format("%s/.cache/kcache", strcmp(home, "/") == 0 ? "" : home);
}

static bool try_local_folder(struct cache_folder *folder, const char *base, bool takes_memory) {
    SCOPED_BUFFER(own);
    uint32_t type = base && base[0] == '/' ? file_system_type(base) : 0;
    folder->is_in_memory = type == FS_TMPFS || type == FS_RAMFS;
    if (type == 0 || (folder->is_in_memory && !takes_memory) || shared_file_system_of(base) ||
        user_folder_in(base, &own, true) < 0 || access(own.data, W_OK) < 0)
        return false;
    /* Daemons that would have had different folders still do. */
    struct key hash = fast_hash_of(span_text(folder->shared_path));
    buffer_append_text(&own, "/cache-");
    text_append_hex(&own, span_of(hash.bytes, 4));
    folder->path = must_copy(must_span(&own));
    return true;
}

struct cache_folder cache_folder_choose(void) {
    /* In the order of how long files last there. A batch system may make $TMPDIR for one job. */
    const char *const bases[] = {"/var/tmp", "/tmp", environment_value("TMPDIR"), "/dev/shm"};
    char *usual = usual_folder();
    if (!shared_file_system_of(usual))
        return (struct cache_folder){.path = usual};
    struct cache_folder folder = {.shared_path = usual};
    for (int takes_memory = 0; takes_memory <= 1; takes_memory++) {
        for (size_t i = 0; i < COUNT_OF(bases); i++) {
            if (try_local_folder(&folder, bases[i], takes_memory))
                return folder;
        }
    }
    free(usual);
    return (struct cache_folder){.path = must_format(NOWHERE "no-local-disk/set-TMPDIR")};
}

int cache_folder_hold(const struct cache_folder *folder) {
    if (!folder->shared_path)
        return -1;
    char *own = must_copy(path_directory(span_text(folder->path)));
    int fd = open(own, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(own);
    flock(fd, LOCK_SH | LOCK_NB);
    return fd;
}

void cache_folder_free(struct cache_folder *folder) {
    free(folder->path);
    free(folder->shared_path);
}
