#include "daemon/compiler/path_dependence.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/virtual_files.h"
#include "util/path.h"

enum { MOST_MACROS = 32 };

struct search {
    const struct job_message *job;
    bool is_found;
    struct span macros[MOST_MACROS]; /* __FILE__, then the client's that expand to it */
    size_t macro_count;
};

static void read_clients_texts(struct search *search,
                               void (*read)(void *, struct span, struct span, bool)) {
    struct named_text header;
    read(search, search->job->name, search->job->source, true);
    for (struct span rest = search->job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);)
        read(search, header.name, header.text, true);
    files_each_opened(read, search);
}

static bool has_include_by_macro(struct span text) {
    for (struct span rest = text; span_skip_past(&rest, "include");) {
        struct span before = span_trim(
            span_of(text.data, (size_t)(rest.data - text.data) - strlen("include")), " \t");
        char last = (char)(before.size > 0 ? before.data[before.size - 1] : ' ');
        span_strip(&rest, "_next");
        struct span argument = span_trim(rest, " \t");
        bool takes_name = last == '#' || (last == '_' && span_strip(&argument, "("));
        argument = span_trim(argument, " \t");
        if (takes_name && argument.size > 0 && !strchr("<\"", argument.data[0]))
            return true;
    }
    return false;
}

/* Such a path leads elsewhere on a host whose toolkit is not there. */
static void look_for_full_paths(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    (void)path;
    if (!is_clients)
        return;
    search->is_found |= has_include_by_macro(text);
    /* Hundreds of folders share their first name, and one search then does for them all. */
    struct span lacked = span_text("");
    wire_for_each (option, search->job->options) {
        if (!span_starts_with(option, span_text("-I/")))
            continue;
        struct span folder = path_without_dots(span_skip(option, strlen("-I")));
        if (lacked.size > 0 && span_starts_with(folder, lacked))
            continue;
        struct span top = span_of(folder.data, 1 + strcspn(folder.data + 1, "/"));
        if (memmem(text.data, text.size, top.data, top.size))
            search->is_found |= span_contains(text, folder.data);
        else
            lacked = top;
    }
}

bool path_dependence_may_be_named(const struct job_message *job) {
    struct search search = {.job = job};
    read_clients_texts(&search, look_for_full_paths);
    return search.is_found;
}

/* As a default argument, each of the first three gives the file of whoever calls. The others are
 * what NVIDIA's asserts pass their file to, and may have been replaced. */
static bool asks_for_callers_file(struct span text) {
    static const char *const words[] = {"__builtin_FILE", "_BUILTIN_FILE", "source_location",
                                        "__assertfail", "__assert_fail"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (span_contains(text, words[i]))
            return true;
    }
    return false;
}

static bool has_word(struct span text, struct span word) {
    const char *end = text.data + text.size;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), word.data, word.size));
         at++) {
        if ((at == text.data || !is_word_byte(at[-1])) &&
            (at + word.size == end || !is_word_byte(at[word.size])))
            return true;
    }
    return false;
}

static bool mentions_macro(const struct search *search, size_t first, struct span text) {
    for (size_t i = first; i < search->macro_count; i++) {
        if (has_word(text, search->macros[i]))
            return true;
    }
    return false;
}

static bool is_known_macro(const struct search *search, struct span word) {
    for (size_t i = 0; i < search->macro_count; i++) {
        if (span_equal(search->macros[i], word))
            return true;
    }
    return false;
}

static void note_macro(struct search *search, struct span name) {
    if (is_known_macro(search, name))
        return;
    if (search->macro_count < MOST_MACROS)
        search->macros[search->macro_count++] = name;
    else
        search->is_found = true;
}

static void collect_macros(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    (void)path;
    if (!is_clients)
        return;
    search->is_found |= asks_for_callers_file(text);
    if (!mentions_macro(search, 0, text))
        return;
    for (struct word_reader reader = {.rest = text}; word_reader_next(&reader);) {
        if (reader.defined.size > 0 && is_known_macro(search, reader.word))
            note_macro(search, reader.defined);
    }
}

/* These pass their paths on whole, to an assert or a message, where they can be seen. */
static bool is_nvidias_library(const struct job_message *job, struct span path) {
    static const char *const folders[] = {"/crt/", "/cub/", "/cuda/", "/thrust/"};
    wire_for_each (option, job->options) {
        struct span rest = path;
        if (!span_strip(&option, "-I") || !span_strip(&rest, option.data))
            continue;
        for (size_t i = 0; i < COUNT_OF(folders); i++) {
            if (span_starts_with(rest, span_text(folders[i])))
                return true;
        }
    }
    return false;
}

static void look_for_expansions(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    if (is_clients || search->is_found || text.size == 0)
        return;
    search->is_found = is_nvidias_library(search->job, path)
                           ? mentions_macro(search, 1, text)
                           : mentions_macro(search, 0, text) || asks_for_callers_file(text);
}

bool path_dependence_may_be_computed_with(const struct job_message *job) {
    struct search search = {.job = job, .macros = {span_text("__FILE__")}, .macro_count = 1};
    for (size_t known = 0; known < search.macro_count && !search.is_found;) {
        known = search.macro_count;
        read_clients_texts(&search, collect_macros);
    }
    wire_for_each (option, job->options)
        search.is_found |= mentions_macro(&search, 0, option) || asks_for_callers_file(option);
    files_each_opened(look_for_expansions, &search);
    return search.is_found;
}
