#include "client/runs/launcher/libc_inputs.h"

#include <dirent.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/path.h"
#include "util/word_sets.h"

#define CATEGORIES                                                                                 \
    "LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME LC_COLLATE LC_MONETARY LC_PAPER LC_NAME LC_ADDRESS "  \
    "LC_TELEPHONE LC_MEASUREMENT LC_IDENTIFICATION"
#define LOCALE_VARIABLES "LANG LANGUAGE LC_ALL " CATEGORIES

/* Within each of its folders, the loader first tries these, which are for certain processors. */
#define PROCESSOR_FOLDERS "glibc-hwcaps tls x86_64 haswell xeon_phi avx512_1 aarch64 atomics"

void add_once(struct buffer *list, struct span item) {
    if (!wire_list_has(buffer_span(list), item))
        wire_list_add(list, item);
    must(!list->failed);
}

void libc_uses_free(struct libc_uses *uses) {
    buffer_free(&uses->library_names);
    buffer_free(&uses->library_folders);
    buffer_free(&uses->translations);
}

static struct span join(struct buffer *path, struct span folder, struct span name) {
    path->size = 0;
    buffer_printf(path, "%.*s/%.*s", SPAN_FORMAT(folder), SPAN_FORMAT(name));
    return must_string(path);
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
static void add_library_folder(struct run_manifest *manifest, const struct libc_uses *uses,
                               struct span folder, unsigned depth) {
    enum { DEEPEST = 4 }; /* tls/haswell/avx512_1/x86_64 */
    SCOPED_BUFFER(path);
    struct stat status;
    bool is_folder = stat(folder.data, &status) == 0 && S_ISDIR(status.st_mode);
    if (!is_folder && depth > 0) {
        run_manifest_add_file(manifest, folder, NULL);
        return;
    }
    wire_for_each (name, buffer_span(&uses->library_names))
        run_manifest_add_file(manifest, join(&path, folder, name), NULL);
    bool has_levels = span_is(path_file_name(folder), "glibc-hwcaps");
    for_each_word (name, has_levels ? "x86-64-v2 x86-64-v3 x86-64-v4" : PROCESSOR_FOLDERS) {
        if (depth < DEEPEST)
            add_library_folder(manifest, uses, join(&path, folder, name), depth + 1);
    }
}

/* $LD_LIBRARY_PATH differs between jobs, and matters only as far as it has one of these names. */
static void add_libraries(struct run_manifest *manifest, const struct libc_uses *uses) {
    SCOPED_BUFFER(path);
    SCOPED_BUFFER(names);
    wire_for_each (folder, buffer_span(&uses->library_folders)) {
        add_library_folder(manifest, uses, folder, 0);
        run_manifest_add_file(manifest, join(&path, folder, span_text("gconv/gconv-modules.cache")),
                              NULL);
    }
    buffer_append_text(&names, "/");
    wire_for_each (name, buffer_span(&uses->library_names)) {
        run_manifest_add(manifest, OBSERVE_LIBRARY, name);
        buffer_printf(&names, "%s/", name.data);
    }
    run_manifest_add(manifest, OBSERVE_LOADER_CACHE, must_string(&names));
    for_each_word (name, PROCESSOR_FOLDERS)
        run_manifest_add(manifest, OBSERVE_LIBRARY, name);
}

/* Lists the languages of all locales that are set, but for the two that libc has built in. */
static void find_languages(struct buffer *languages) {
    for_each_word (variable, LOCALE_VARIABLES) {
        char *name = must_copy(variable);
        for (struct span rest = span_text(getenv(name)); rest.size > 0;) {
            struct span locale = span_cut(&rest, ':');
            if (!is_among(locale, "C POSIX") && language_of(locale).size > 0)
                add_once(languages, language_of(locale));
        }
        free(name);
    }
}

/* libc tries many spellings of a locale's name. One observation covers those that are absent. */
static void add_locale_files(struct run_manifest *manifest, struct span languages,
                             struct span folder, const char *files) {
    SCOPED_BUFFER(path);
    wire_for_each (language, languages)
        run_manifest_add_path(manifest, OBSERVE_LOCALES, join(&path, folder, language));
    DIR *listing = opendir(join(&path, folder, span_text("")).data);
    for (const struct dirent *item; listing && (item = readdir(listing));) {
        if (!wire_list_has(languages, language_of(span_text(item->d_name))) ||
            item->d_name[0] == '.')
            continue;
        for_each_word (file, files) {
            join(&path, folder, span_text(item->d_name));
            buffer_printf(&path, "/%.*s", SPAN_FORMAT(file));
            run_manifest_add_file(manifest, must_string(&path), NULL);
        }
    }
    if (listing)
        closedir(listing);
}

static void add_locales(struct run_manifest *manifest, const struct libc_uses *uses) {
    SCOPED_BUFFER(languages);
    find_languages(&languages);
    if (languages.size == 0)
        return;
    run_manifest_add_file(manifest, span_text("/usr/lib/locale/locale-archive"), NULL);
    run_manifest_add_file(manifest, span_text("/usr/share/locale/locale.alias"), NULL);
    add_locale_files(manifest, buffer_span(&languages), span_text("/usr/lib/locale"),
                     CATEGORIES " LC_MESSAGES/SYS_LC_MESSAGES");
    wire_for_each (domain, buffer_span(&uses->translations)) {
        SCOPED_BUFFER(file);
        buffer_printf(&file, "LC_MESSAGES/%s.mo", path_file_name(domain).data);
        add_locale_files(manifest, buffer_span(&languages), path_directory(domain),
                         must_string(&file).data);
        /* Ubuntu's libc looks here too. */
        add_locale_files(manifest, buffer_span(&languages), span_text("/usr/share/locale-langpack"),
                         file.data);
    }
}

void libc_inputs_add(struct run_manifest *manifest, const struct libc_uses *uses) {
    for_each_word (path, "/etc/ld.so.preload /etc/localtime")
        run_manifest_add_file(manifest, path, NULL);
    /* The last four are for shells, which read their variables without getenv. */
    for_each_word (name, LOCALE_VARIABLES " LOCPATH GCONV_PATH LD_PRELOAD LD_AUDIT GLIBC_TUNABLES "
                                          "BASH_ENV ENV SHELLOPTS CDPATH")
        run_manifest_add(manifest, OBSERVE_VARIABLE, name);
    add_libraries(manifest, uses);
    add_locales(manifest, uses);
}
