#include "client/dropin/nvrtc/identity.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/dropin/locks.h"
#include "proto/cuda/build_id.h"

enum { OLDEST_MAJOR_VERSION = 12 };

static void *open_in_search_path(void *library, const char *name) {
    Dl_serinfo size;
    Dl_serinfo *path =
        dlinfo(library, RTLD_DI_SERINFOSIZE, &size) == 0 ? malloc(size.dls_size) : NULL;
    void *found = NULL;
    if (!path)
        return NULL;
    *path = size;
    unsigned count = dlinfo(library, RTLD_DI_SERINFO, path) == 0 ? path->dls_cnt : 0;
    for (const Dl_serpath *folder = path->dls_serpath; count > 0 && !found; count--, folder++) {
        SCOPED_BUFFER(file);
        buffer_printf(&file, "%s/%s", folder->dls_name, name);
        if (access(buffer_text(&file), F_OK) == 0)
            found = dlopen(buffer_text(&file), RTLD_LAZY);
    }
    free(path);
    return found;
}

/* NVRTC opens its built-ins by name at its first compile. This finds the copy that it would. */
static void *open_builtins(void *library, const char *name) {
    void *found = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!found)
        found = open_in_search_path(library, name);
    return found ? found : dlopen(name, RTLD_LAZY);
}

/* Uses the library's origin, as its name may be relative to a folder that the process has left. */
static bool describe(void *library, struct buffer *path, struct buffer *id) {
    char folder[PATH_MAX];
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || dlinfo(library, RTLD_DI_ORIGIN, folder) != 0)
        return false;
    buffer_printf(path, "%s/%s", folder, basename(map->l_name));
    build_id_append(id, library);
    return true;
}

static void identify(struct identity *nvrtc, void *library, const char *name) {
    SCOPED_BUFFER(builtins_name);
    int (*version)(int *, int *), major = 0, minor = 0;
    *(void **)&version = library ? dlsym(library, "nvrtcVersion") : NULL;
    if (!version || version(&major, &minor) != 0 || major < OLDEST_MAJOR_VERSION) {
        buffer_printf(&nvrtc->problem, "%s is older than CUDA %d", name, OLDEST_MAJOR_VERSION);
        return;
    }
    buffer_printf(&builtins_name, "libnvrtc-builtins%s.so.%d.%d",
                  strstr(basename(name), ".alt.") ? ".alt" : "", major, minor);
    void *builtins = open_builtins(library, buffer_text(&builtins_name));
    bool is_known = builtins && describe(library, &nvrtc->path, &nvrtc->id);
    buffer_append_text(&nvrtc->id, "-");
    if (!builtins)
        buffer_printf(&nvrtc->problem, "%s is not on the library path",
                      buffer_text(&builtins_name));
    else if (!is_known || !describe(builtins, &nvrtc->builtins_path, &nvrtc->id) ||
             nvrtc->id.failed)
        buffer_printf(&nvrtc->problem, "the loader cannot say where %s is", name);
}

static void identity_free(struct identity *nvrtc) {
    buffer_free(&nvrtc->path);
    buffer_free(&nvrtc->builtins_path);
    buffer_free(&nvrtc->id);
    buffer_free(&nvrtc->problem);
    free(nvrtc);
}

struct identity *identity_of(struct hooked_library *library) {
    struct identity *nvrtc = library->state;
    void *first = NULL;
    if (nvrtc || !(nvrtc = calloc(1, sizeof *nvrtc)))
        return nvrtc;
    lock_out_forks();
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    identify(nvrtc, handle, library->path);
    if (handle)
        dlclose(handle);
    lock_allow_forks();
    dlerror(); /* clears any failure, which the host would take for its own */
    buffer_text(&nvrtc->problem);
    buffer_text(&nvrtc->path);
    buffer_text(&nvrtc->builtins_path);
    if (atomic_compare_exchange_strong(&library->state, &first, nvrtc))
        return nvrtc;
    identity_free(nvrtc);
    return first;
}
