#include "daemon/compiler/diagnostics/toolkit_advice.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/path.h"
#include "util/text.h"

struct toolkit_advice toolkit_advice;

/* The wheels of CUDA 12 have libcudadevrt.a only from this release on. */
enum { FIRST_MINOR_WITH_DEVICE_RUNTIME = 9 };

struct installation {
    long major, minor;
    struct span site;  /* the folder that holds nvidia/, if NVRTC is from a wheel */
    struct span conda; /* the environment, if NVRTC is from conda */
};

/* What pip, conda and apt each call one part of the toolkit. */
struct part {
    char *advice;
    const char *lead;
    /* Extras of the cuda-toolkit package, which chooses wheels that match the release. */
    const char *extras_in_12, *extras;
    const char *conda_in_12, *conda;
    const char *debs;
};

static const struct part parts[] = {
    {toolkit_advice.cccl, "if the toolkit lacks CCCL, ", "cccl", "cccl", "cuda-cccl", "cuda-cccl",
     "cuda-cccl"},
    {toolkit_advice.curand, "the toolkit lacks cuRAND; ", "curand", "curand", "libcurand-dev",
     "libcurand-dev", "libcurand-dev"},
    {toolkit_advice.headers, "if the toolkit lacks its headers, ", "cudart,nvcc,cccl",
     "cudart,crt,cccl", "cuda-cudart-dev cuda-nvcc", "cuda-cudart-dev cuda-crt", "cuda-cudart-dev"},
    {toolkit_advice.linker, "", "nvjitlink", "nvjitlink", "libnvjitlink", "libnvjitlink",
     "libnvjitlink"},
    {toolkit_advice.device_runtime, "", "cudart", "cudart", "cuda-cudart-static",
     "cuda-cudart-static", "cuda-cudart-dev"},
};

static bool has_file(struct span folder, const char *name) {
    SCOPED_BUFFER(path);
    buffer_printf(&path, "%.*s/%s", SPAN_FORMAT(folder), name);
    return access(buffer_text(&path), F_OK) == 0;
}

static struct span folder_above(struct span path, int levels) {
    while (levels-- > 0)
        path = path_directory(path);
    return path;
}

/* A wheel has NVRTC in nvidia/cu13/lib or nvidia/cuda_nvrtc/lib. Conda has NVRTC in lib or in
 * targets/x86_64-linux/lib. */
static struct installation installation_of(struct span library, const char *version) {
    char *end;
    struct installation found = {.major = strtol(version, &end, 10)};
    found.minor = *end ? strtol(end + 1, NULL, 10) : 0;
    struct span wheels = folder_above(library, 3), site = folder_above(library, 4);
    if (span_is(span_skip(wheels, site.size), "/nvidia"))
        found.site = site;
    else if (has_file(folder_above(library, 2), "conda-meta"))
        found.conda = folder_above(library, 2);
    else if (has_file(folder_above(library, 4), "conda-meta"))
        found.conda = folder_above(library, 4);
    return found;
}

/* Appends a space and the path, which is quoted if a shell needs that. */
static void append_path(struct buffer *out, struct span folder, const char *rest) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._+-";
    const char *quote = span_trim(folder, plain).size > 0 ? "'" : "";
    buffer_printf(out, " %s", quote);
    text_append_replacing(out, folder, span_text("'"), span_text("'\\''"));
    buffer_printf(out, "%s%s", quote, rest);
}

/* pip --target installs nothing into a folder that has nvidia/ already, and with --upgrade it
 * deletes the other wheels there. So where no pip owns the folder, the command copies the new files
 * in. It removes each old file first, rather than write over a library that is loaded. */
static void advise_pip(struct buffer *out, const struct installation *toolkit, const char *extras) {
    SCOPED_BUFFER(package);
    struct span site = toolkit->site, prefix = folder_above(site, 3);
    buffer_printf(&package, "'cuda-toolkit[%s]==%ld.%ld.*'", extras, toolkit->major,
                  toolkit->minor);
    buffer_append_text(out, "run:");
    if (has_file(site, "pip") && has_file(prefix, "bin/python") &&
        (has_file(prefix, "pyvenv.cfg") || has_file(prefix, "conda-meta"))) {
        append_path(out, prefix, "/bin/python");
        buffer_printf(out, " -m pip install %s", buffer_text(&package));
        return;
    }
    buffer_printf(
        out,
        " d=$(mktemp -d) && pip install --target \"$d\" %s && cp -r --remove-destination \"$d\"/*",
        buffer_text(&package));
    append_path(out, site, "");
}

static void advise_conda(struct buffer *out, const struct installation *toolkit,
                         const char *names) {
    buffer_append_text(out, "run: conda install -c conda-forge -p");
    append_path(out, toolkit->conda, "");
    buffer_printf(out, " %s cuda-version=%ld.%ld", names, toolkit->major, toolkit->minor);
}

static void advise(struct buffer *out, const struct installation *toolkit,
                   const struct part *part) {
    bool is_12 = toolkit->major == 12;
    if (toolkit->site.size > 0 && part->advice == toolkit_advice.device_runtime && is_12 &&
        toolkit->minor < FIRST_MINOR_WITH_DEVICE_RUNTIME) {
        struct installation newer = *toolkit;
        newer.minor = FIRST_MINOR_WITH_DEVICE_RUNTIME;
        buffer_append_text(out, "its wheels are too old to have that, so ");
        advise_pip(out, &newer, "nvrtc,nvjitlink,cudart,nvcc,cccl");
    } else if (toolkit->site.size > 0) {
        advise_pip(out, toolkit, is_12 ? part->extras_in_12 : part->extras);
    } else if (toolkit->conda.size > 0) {
        advise_conda(out, toolkit, is_12 ? part->conda_in_12 : part->conda);
    } else {
        buffer_printf(
            out,
            "add that the way the toolkit was installed; in NVIDIA's apt repository it is "
            "%s-%ld-%ld",
            part->debs, toolkit->major, toolkit->minor);
    }
}

void toolkit_advice_prepare(const char *nvrtc_path, const char *version) {
    struct installation toolkit = installation_of(span_text(nvrtc_path), version);
    for (const struct part *part = parts; part < parts + COUNT_OF(parts); part++) {
        SCOPED_BUFFER(advice);
        buffer_append_text(&advice, part->lead);
        advise(&advice, &toolkit, part);
        snprintf(part->advice, TOOLKIT_ADVICE_BYTES, "%s", buffer_text(&advice));
    }
}
