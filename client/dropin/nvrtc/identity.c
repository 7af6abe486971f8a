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

/* The name that it was loaded by may be relative to a folder that the process has left. */
static bool describe(void *library, struct buffer *path, struct buffer *id) {
    char folder[PATH_MAX];
    struct link_map *map = NULL;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || dlinfo(library, RTLD_DI_ORIGIN, folder) != 0)
        return false;
    buffer_printf(path, "%s/%s", folder, basename(map->l_name));
    build_id_append(id, library);
    return true;
}

static void identify(struct compiler *compiler, void *library, const char *name) {
    SCOPED_BUFFER(builtins_name);
    int (*version)(int *, int *), major = 0, minor = 0;
    *(void **)&version = library ? dlsym(library, "nvrtcVersion") : NULL;
    if (!version || version(&major, &minor) != 0 || major < OLDEST_MAJOR_VERSION) {
        buffer_printf(&compiler->problem, "%s is older than CUDA %d", name, OLDEST_MAJOR_VERSION);
        return;
    }
    buffer_printf(&builtins_name, "libnvrtc-builtins%s.so.%d.%d",
                  strstr(basename(name), ".alt.") ? ".alt" : "", major, minor);
    void *builtins = open_builtins(library, buffer_text(&builtins_name));
    bool is_known = builtins && describe(library, &compiler->path, &compiler->id);
    buffer_append_text(&compiler->id, "-");
    if (!builtins)
        buffer_printf(&compiler->problem, "%s is not on the library path",
                      buffer_text(&builtins_name));
    else if (!is_known || !describe(builtins, &compiler->builtins_path, &compiler->id) ||
             compiler->id.failed)
        buffer_printf(&compiler->problem, "the loader cannot say where %s is", name);
}

static void compiler_free(struct compiler *compiler) {
    buffer_free(&compiler->path);
    buffer_free(&compiler->builtins_path);
    buffer_free(&compiler->id);
    buffer_free(&compiler->problem);
    free(compiler);
}

struct compiler *compiler_of(struct hooked_library *library) {
    struct compiler *compiler = library->state;
    void *first = NULL;
    if (compiler || !(compiler = calloc(1, sizeof *compiler)))
        return compiler;
    forks_hold();
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    identify(compiler, handle, library->path);
    if (handle)
        dlclose(handle);
    forks_allow();
    dlerror(); /* the program must not take a failure here for its own */
    buffer_text(&compiler->problem);
    buffer_text(&compiler->path);
    buffer_text(&compiler->builtins_path);
    if (atomic_compare_exchange_strong(&library->state, &first, compiler))
        return compiler;
    compiler_free(compiler);
    return first;
}
