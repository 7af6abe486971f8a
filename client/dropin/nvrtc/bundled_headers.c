#include "client/dropin/nvrtc/bundled_headers.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#include "proto/dropin.h"
#include "proto/locations.h"
#include "proto/worker.h"
#include "util/text.h"

#define OPTION "--use-bundled-headers="
#define FIXED_BUNDLE_FOLDER "/kcache-bundled-headers"

/* libmathdx, which nvmath uses, makes such a folder for each process and never looks inside.
 * Writing thousands of files there would take longer than the hit. */
#define THROWAWAY_PREFIX "nvrtc_bundled_headers_"

typedef int (*installer)(const char *folder, unsigned flags, const char **log);

static installer installer_of(const struct hooked_library *library) {
    for (size_t i = 0; i < library->hook_count; i++) {
        if (strcmp(library->hooks[i].name, "nvrtcInstallBundledHeaders") == 0)
            return (installer)library->hooks[i].real;
    }
    return NULL;
}

static bool is_absent(const char *path) {
    return access(path, F_OK) < 0 && errno == ENOENT;
}

static bool is_throwaway(const char *folder) {
    return span_starts_with(span_text(strrchr(folder, '/') + 1), span_text(THROWAWAY_PREFIX)) &&
           access(folder, W_OK | X_OK) == 0;
}

static bool is_empty_folder(const char *path) {
    DIR *folder = opendir(path);
    bool is_empty = true;
    if (!folder)
        return false;
    for (const struct dirent *entry; is_empty && (entry = readdir(folder));)
        is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    closedir(folder);
    return is_empty;
}

/* Debug information has the path of each header, which a debugger or a profiler then opens. */
static bool adds_debug_information(const char *option) {
    struct span name = span_trim(span_text(option), BLANKS);
    name = span_cut(&name, '=');
    if (span_starts_with(name, span_text("-I")) || span_starts_with(name, span_text("-D")))
        return false;
    return span_is(name, "-G") || span_contains(name, "-debug") ||
           span_contains(name, "-lineinfo") || span_contains(name, "-line-info") ||
           span_contains(name, "-tile");
}

static bool can_replace(const char *folder, const struct program *program, const char *own_option) {
    if (environment_value(EXACT_PATHS_VARIABLE) || folder[0] != '/' || !is_throwaway(folder) ||
        !is_empty_folder(folder) || !is_absent(FIXED_BUNDLE_FOLDER))
        return false;
    const string_vector *lists[] = {&program->options, &program->texts, &program->headers};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const char *text = lists[list]->items[i];
            if (text != own_option &&
                (strstr(text, folder) || strstr(text, FIXED_BUNDLE_FOLDER) ||
                 (lists[list] == &program->options && adds_debug_information(text))))
                return false;
        }
    }
    return true;
}

static bool arrange_folder(struct bundled_headers *bundled, const struct program *program,
                           const char *option) {
    installer install = installer_of(program->library);
    const char *folder = buffer_text(&bundled->folder);
    if (!install || !folder[0] || strchr("=" BLANKS, folder[0]))
        return false;
    bundled->is_replaced = can_replace(folder, program, option);
    if (bundled->is_replaced) {
        vector_push(&bundled->options, OPTION FIXED_BUNDLE_FOLDER);
        return true;
    }
    if (install(folder, 0, NULL) != 0)
        return false;
    buffer_printf(&bundled->first_include, "-I%s", folder);
    buffer_printf(&bundled->second_include, "-I%s/cccl", folder);
    vector_push(&bundled->options, buffer_text(&bundled->first_include));
    vector_push(&bundled->options, buffer_text(&bundled->second_include));
    return !bundled->first_include.failed && !bundled->second_include.failed;
}

bool bundled_headers_arrange(struct bundled_headers *bundled, const struct program *program) {
    for (size_t i = 0; i < program->options.count; i++) {
        const char *option = program->options.items[i];
        struct span folder = span_trim(span_text(option), BLANKS);
        if (!span_strip(&folder, OPTION)) {
            vector_push(&bundled->options, option);
            continue;
        }
        if (bundled->folder.size > 0) /* a second folder */
            return false;
        buffer_append(&bundled->folder, folder);
        if (bundled->folder.failed || !arrange_folder(bundled, program, option))
            return false;
    }
    return !bundled->options.failed;
}

void bundled_headers_restore(const struct bundled_headers *bundled, struct buffer *log) {
    if (!bundled->is_replaced || log->failed)
        return;
    CLEANUP(buffer_free) struct buffer served = buffer_take(log);
    text_append_replacing(log, buffer_span(&served), span_text(FIXED_BUNDLE_FOLDER),
                          buffer_span(&bundled->folder));
    buffer_text(log);
}

void bundled_headers_free(struct bundled_headers *bundled) {
    vector_free(&bundled->options);
    buffer_free(&bundled->folder);
    buffer_free(&bundled->first_include);
    buffer_free(&bundled->second_include);
}
