#include "daemon/toolchain/discovery.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/base/descriptors.h"
#include "daemon/base/process.h"
#include "proto/locations.h"
#include "util/alloc.h"
#include "util/path.h"

/* Patterns for glob. The first matches the folders beneath a prefix in which pip installs. */
#define SITE_PACKAGES "/lib/python3*/*-packages"
#define LIBNVRTC "/libnvrtc.so.[1-9][0-9]"

static int compare_newest_first(const void *a, const void *b) {
    return strverscmp(*(char *const *)b, *(char *const *)a);
}

/* The errno that kept this search from reading a folder, or 0. glob's callback has no context. */
static int search_error;

static int note_search_error(const char *path, int error) {
    (void)path;
    if (error == EMFILE || error == ENFILE || error == ENOMEM)
        search_error = error;
    return 0;
}

/* Returns a list of the paths that match `pattern` after the literal `base`, newest first. */
static struct buffer expand(struct span base, const char *pattern) {
    SCOPED_BUFFER(escaped);
    for (size_t i = 0; i < base.size; i++)
        buffer_printf(&escaped, "%s%c", strchr("*?[\\", base.data[i]) ? "\\" : "", base.data[i]);
    buffer_append_text(&escaped, pattern);

    struct buffer paths = {0};
    glob_t matches;
    if (glob(buffer_text(&escaped), GLOB_NOSORT, note_search_error, &matches) == 0) {
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof(char *), compare_newest_first);
        for (size_t i = 0; i < matches.gl_pathc; i++)
            wire_list_add(&paths, span_text(matches.gl_pathv[i]));
        globfree(&matches);
    }
    return paths;
}

static char *first_match(struct span base, const char *pattern) {
    CLEANUP(buffer_free) struct buffer paths = expand(base, pattern);
    struct span rest = buffer_span(&paths), first;
    return wire_list_next(&rest, &first) ? must_copy(first) : NULL;
}

static bool add_include_dirs(struct toolkit *toolkit, struct span root, const char *pattern) {
    CLEANUP(buffer_free) struct buffer found = expand(root, pattern);
    wire_for_each (directory, buffer_span(&found)) {
        char real[PATH_MAX];
        struct span resolved = realpath(directory.data, real) ? span_text(real) : directory;
        /* CUDA 13 moved CUB, Thrust and libcu++ one level down. */
        CLEANUP(buffer_free) struct buffer cccl = expand(resolved, "/cccl");
        wire_list_add(&toolkit->spelled_dirs, directory);
        wire_list_add(&toolkit->include_dirs, resolved);
        buffer_append(&toolkit->include_dirs, buffer_span(&cccl));
    }
    return found.size > 0;
}

static bool try_root(struct toolkit *toolkit, struct span root) {
    static const char *const layouts[] = {"/lib64" LIBNVRTC, "/lib" LIBNVRTC,
                                          "/targets/*-linux/lib" LIBNVRTC};
    static const char *const wheel_dirs[] = {"",        "/cuda_*",    "/cuda_*/lib",
                                             "/curand", "/nvjitlink", "/nvjitlink/lib"};
    for (size_t i = 0; i < COUNT_OF(layouts) && !toolkit->library; i++)
        toolkit->library = first_match(root, layouts[i]);
    if (toolkit->library) {
        /* In a conda environment, include/ holds every package's headers but not CUDA's. */
        char *own_header = first_match(root, "/include/cuda_fp16.h");
        if (own_header || !add_include_dirs(toolkit, root, "/targets/*-linux/include"))
            add_include_dirs(toolkit, root, "/include");
        free(own_header);
        wire_list_add(&toolkit->growing_dirs, path_directory(span_text(toolkit->library)));
    } else if ((toolkit->library = first_match(root, "/cuda_nvrtc/lib" LIBNVRTC))) {
        /* CUDA 12's wheels each have a folder of their own. */
        add_include_dirs(toolkit, root, "/cuda_*/include");
        add_include_dirs(toolkit, root, "/curand/include");
        add_include_dirs(toolkit, root, "/nvjitlink/include");
        for (size_t i = 0; i < COUNT_OF(wheel_dirs); i++) {
            CLEANUP(buffer_free) struct buffer found = expand(root, wheel_dirs[i]);
            buffer_append(&toolkit->growing_dirs, buffer_span(&found));
        }
    }
    toolkit->root = toolkit->library ? must_copy(root) : NULL;
    return toolkit->root != NULL;
}

/* `base` may be a toolkit, a Python prefix, a folder that pip installed into, or its nvidia/. */
static bool try_place(struct toolkit *toolkit, struct span base) {
    static const char *const patterns[] = {"",
                                           "/cu[1-9][0-9]",
                                           "/nvidia/cu[1-9][0-9]",
                                           "/nvidia",
                                           SITE_PACKAGES "/nvidia/cu[1-9][0-9]",
                                           SITE_PACKAGES "/nvidia"};
    SCOPED_BUFFER(absolute);
    SCOPED_BUFFER(normal);
    if (base.size == 0)
        return false;
    char *workdir = base.data[0] == '/' ? NULL : getcwd(NULL, 0);
    buffer_printf(&absolute, "%s/%.*s", workdir ? workdir : "", SPAN_FORMAT(base));
    free(workdir);
    path_append_normal(&normal, buffer_span(&absolute));
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        CLEANUP(buffer_free) struct buffer roots = expand(buffer_span(&normal), patterns[i]);
        wire_for_each (root, buffer_span(&roots)) {
            if (try_root(toolkit, root))
                return true;
        }
    }
    return false;
}

static bool try_places(struct toolkit *toolkit, const char *base, const char *pattern) {
    if (!base)
        return false;
    CLEANUP(buffer_free) struct buffer places = expand(span_text(base), pattern);
    wire_for_each (place, buffer_span(&places)) {
        if (try_place(toolkit, place))
            return true;
    }
    return false;
}

/* With `means_parent`, each folder stands for its parent, as a bin/ in $PATH does. */
static bool try_search_path(struct toolkit *toolkit, const char *variable, bool means_parent) {
    for (struct span rest = span_text(environment_value(variable)); rest.size > 0;) {
        struct span folder = span_cut(&rest, ':');
        if (span_starts_with(folder, span_text("/")) &&
            try_place(toolkit, means_parent ? path_directory(folder) : folder))
            return true;
    }
    return false;
}

/* The wheel's daemon is SITE-PACKAGES/kcache/bin/kcached, beside any wheels of NVIDIA's. */
static bool try_own_environment(struct toolkit *toolkit) {
    char self[PATH_MAX];
    return KCACHE_IS_WHEEL && realpath("/proc/self/exe", self) &&
           try_place(toolkit, path_directory(path_directory(path_directory(span_text(self)))));
}

/* These are tried after $CUDA_HOME. docs/daemon.md lists the order. */
static bool try_usual_places(struct toolkit *toolkit) {
    const char *home = environment_value("HOME");
    return try_places(toolkit, environment_value("CUDA_PATH"), "") ||
           try_places(toolkit, "/usr/local/cuda", "") || try_places(toolkit, "/opt/cuda", "") ||
           try_places(toolkit, "/usr/local/cuda", "-*") || try_own_environment(toolkit) ||
           try_places(toolkit, environment_value("CONDA_PREFIX"), "") ||
           try_places(toolkit, environment_value("VIRTUAL_ENV"), "") ||
           try_search_path(toolkit, "PYTHONPATH", false) || try_places(toolkit, home, "/.local") ||
           try_search_path(toolkit, "PATH", true) ||
           try_places(toolkit, home, "/.pyenv/versions/*") ||
           try_places(toolkit, "/usr/local", "") ||
           try_places(toolkit, environment_value("XDG_DATA_HOME"), "/kcache/wheels") ||
           try_places(toolkit, home, "/.local/share/kcache/wheels");
}

/* Looks beside libnvrtc, and then in CUDA 12's other wheels. Gives "" if there is no such file. */
static char *find_companion(const struct toolkit *toolkit, const char *name) {
    char *beside = must_format("/%s", name), *in_wheel = must_format("/*/lib/%s", name);
    char *path = first_match(path_directory(span_text(toolkit->library)), beside);
    if (!path)
        path = first_match(span_text(toolkit->root), in_wheel);
    free(beside);
    free(in_wheel);
    return path ? path : must_copy(span_text(""));
}

static void add_companions(struct toolkit *toolkit) {
    char *linker_name = must_format("libnvJitLink.so%s", strrchr(toolkit->library, '.'));
    char *stand_ins = helper_path("stand_ins");
    SCOPED_BUFFER(normal);
    toolkit->builtins = find_companion(toolkit, "libnvrtc-builtins.so.*");
    toolkit->linker = find_companion(toolkit, linker_name);
    toolkit->device_runtime = find_companion(toolkit, "libcudadevrt.a");
    path_append_normal(&normal, span_text(stand_ins));
    wire_list_add(&toolkit->include_dirs, must_span(&normal));
    free(linker_name);
    free(stand_ins);
}

bool toolkit_find(const char *chosen, struct toolkit *toolkit, struct buffer *problem) {
    search_error = 0;
    const char *asked = chosen ? chosen : environment_value("CUDA_HOME");
    bool is_as_asked = try_place(toolkit, span_text(asked));
    bool is_found = is_as_asked || (!chosen && try_usual_places(toolkit));
    if (is_found) {
        toolkit->passed_over = is_as_asked ? NULL : asked;
        add_companions(toolkit);
    }
    if (search_error != 0) { /* what was found may be only part of a toolkit, or the wrong one */
        buffer_printf(problem, "cannot look for the CUDA toolkit: %s", strerror(search_error));
        advise_on_descriptors(problem, search_error);
        toolkit_free(toolkit);
        return false;
    }
    if (is_found)
        return true;
    if (chosen)
        buffer_printf(problem,
                      "there is no libnvrtc in %s; give --toolkit a CUDA 12 or 13 folder, such as "
                      "/usr/local/cuda, a conda environment or a Python environment",
                      chosen);
    else if (KCACHE_IS_WHEEL)
        buffer_append_text(
            problem, "no CUDA toolkit was found in $CUDA_HOME, /usr/local/cuda, conda or pip's "
                     "folders; set CUDA_HOME, or install kcache's wheel again with its extra "
                     "[cu13] (for a driver before 580: [cu12])");
    else
        buffer_append_text(
            problem, "no CUDA toolkit was found in $CUDA_HOME, /usr/local/cuda, conda or pip's "
                     "folders; set CUDA_HOME, or run: pip install --target "
                     "~/.local/share/kcache/wheels 'cuda-toolkit[nvrtc,cudart,crt,cccl,nvjitlink]"
                     "==13.0.*' (for a driver before 580: 12.9.*, and nvcc in place of crt)");
    return false;
}

void toolkit_free(struct toolkit *toolkit) {
    free(toolkit->root);
    free(toolkit->library);
    free(toolkit->builtins);
    free(toolkit->linker);
    free(toolkit->device_runtime);
    buffer_free(&toolkit->include_dirs);
    buffer_free(&toolkit->spelled_dirs);
    buffer_free(&toolkit->growing_dirs);
    *toolkit = (struct toolkit){0};
}
