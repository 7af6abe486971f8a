#include "client/dropin/nvrtc/rooted_paths.h"

#include <errno.h>
#include <sys/stat.h>

#include "proto/worker.h"
#include "util/path.h"

struct option_path {
    struct span path; /* within the option; empty if it has none */
    bool is_folder;
};

/* Finds an absolute path that follows its option's name, in the same word or in the next. */
static struct option_path path_in_option(const char *const *options, size_t index) {
    static const struct {
        const char *name;
        bool is_folder;
    } known[] = {
        {"-I", true}, {"--include-path", true}, {"-include", false}, {"--pre-include", false}};
    struct span previous = span_trim(span_text(index > 0 ? options[index - 1] : ""), BLANKS);
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        struct span value = span_trim(span_text(options[index]), BLANKS);
        if (!span_is(previous, known[i].name) && !span_strip(&value, known[i].name))
            continue;
        span_strip(&value, "=");
        value = span_trim(value, BLANKS);
        if (span_starts_with(value, span_text("/")))
            return (struct option_path){value, known[i].is_folder};
    }
    return (struct option_path){span_text(""), false};
}

static bool has_option(const struct program *program, const char *const *names) {
    for (size_t i = 0; i < program->options.count; i++) {
        struct span option = span_trim(span_text(program->options.items[i]), "-" BLANKS);
        for (const char *const *name = names; *name; name++) {
            if (span_starts_with(option, span_text(*name)) && !span_contains(option, "false"))
                return true;
        }
    }
    return false;
}

/* A linker tells the statics of relocatable units apart by symbols that hold each unit's name. */
static bool is_relocatable(const struct program *program) {
    return has_option(program, (const char *const[]){"rdc", "relocatable-device-code", "dc",
                                                     "device-c", "dlto", "dlink-time-opt", "ewp",
                                                     "extensible-whole-program", NULL});
}

static bool is_absent(struct span folder) {
    SCOPED_BUFFER(path);
    struct stat status;
    buffer_append(&path, folder);
    return folder.size > 0 && stat(buffer_text(&path), &status) < 0 && errno == ENOENT;
}

/* NVRTC finds an in-memory header by comparing its name with a path, so that path must stay. */
static bool names_header(const struct program *program, struct span root) {
    for (size_t i = 0; i < program->headers.count; i += 2) {
        if (path_is_within(span_text(program->headers.items[i]), root))
            return true;
    }
    return false;
}

static void add_root(struct rooted_paths *rooted, const struct program *program, struct span root) {
    if (!names_header(program, root))
        roots_add(&rooted->roots, root);
}

/* CuPy 14 names each program after a temporary folder that it has already deleted, and after a hash
 * that keeps the symbols of relocatable code apart. A source that mentions __FILE__ gets no root,
 * as the worker would refuse a compile that depends on a root's name. */
static void add_root_of_name(struct rooted_paths *rooted, const struct program *program) {
    struct span source = span_text(program->texts.items[TEXT_SOURCE]);
    struct span name = span_text(program->texts.items[TEXT_NAME]), folder = path_directory(name);
    if (name.data[0] != '/' || folder.size < 2 || span_contains(source, "__FILE"))
        return;
    const char *file_name = name.data + folder.size + 1;
    bool is_linked_by_name = is_relocatable(program);
    bool is_renamed = !is_linked_by_name && root_name_is_generated(span_text(file_name)) &&
                      !span_contains(source, file_name) && root_of(name).size == name.size;
    if (is_renamed || is_absent(folder))
        add_root(rooted, program, folder);
    else if (!is_linked_by_name)
        add_root(rooted, program, root_of(folder));
    if (is_renamed && rooted->roots.count > 0)
        rooted->roots.renamed_file = name;
}

static bool mentions_roots(const string_vector *strings) {
    for (size_t i = 0; i < strings->count; i++) {
        if (strstr(strings->items[i], ROOT_PREFIX))
            return true;
    }
    return false;
}

static void rewrite_options(struct rooted_paths *rooted, const char *const *options, size_t count) {
    for (size_t i = 0; i < count; i++) {
        SCOPED_BUFFER(rewritten);
        struct span path = path_in_option(options, i).path;
        if (path.size > 0) {
            buffer_append(&rewritten, span_of(options[i], (size_t)(path.data - options[i])));
            roots_contract(&rooted->roots, path, &rewritten);
        }
        buffer_append_text(&rewritten, path.size > 0 ? path.data + path.size : options[i]);
        wire_list_add(&rooted->options, buffer_span(&rewritten));
        rooted->options.failed |= rewritten.failed;
    }
}

static void rewrite_workdir(struct rooted_paths *rooted) {
    struct span *paths[] = {&rooted->workdir.path, &rooted->workdir.shell_path};
    workdir_find(&rooted->workdir);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        roots_contract(&rooted->roots, *paths[i], &rooted->workdir_texts[i]);
        *paths[i] = buffer_span(&rooted->workdir_texts[i]);
    }
}

bool rooted_paths_init(struct rooted_paths *rooted, const struct program *program,
                       const string_vector *options, bool is_exact) {
    struct span name = span_text(program->texts.items[TEXT_NAME]);
    /* A debugger needs the real paths. */
    is_exact = is_exact || has_option(program, (const char *const[]){"G", "device-debug", NULL}) ||
               mentions_roots(&program->texts) || mentions_roots(&program->options);
    if (!is_exact)
        add_root_of_name(rooted, program);
    bool is_name_rooted = rooted->roots.count > 0;
    roots_contract(&rooted->roots, name, &rooted->name);
    for (size_t i = 0; !is_exact && i < options->count; i++) {
        struct option_path found = path_in_option(options->items, i);
        add_root(rooted, program,
                 root_of(found.is_folder ? found.path : path_directory(found.path)));
    }
    rewrite_options(rooted, options->items, options->count);
    if (is_name_rooted)
        rewrite_workdir(rooted);
    return !rooted->name.failed && !rooted->options.failed && !rooted->workdir_texts[0].failed &&
           !rooted->workdir_texts[1].failed;
}

void rooted_paths_free(struct rooted_paths *rooted) {
    buffer_free(&rooted->name);
    buffer_free(&rooted->options);
    buffer_free(&rooted->workdir_texts[0]);
    buffer_free(&rooted->workdir_texts[1]);
}
