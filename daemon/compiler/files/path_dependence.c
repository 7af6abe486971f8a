#include "daemon/compiler/files/path_dependence.h"

#include "daemon/base/lexer.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "util/path.h"

enum { MOST_MACROS = 32 };

struct search {
    bool is_found;
    struct span macros[MOST_MACROS]; /* __FILE__, then the client's macros that expand to it */
    size_t macro_count;
};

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

static bool names_include_folder(const struct job_message *job, struct span text) {
    /* Hundreds of folders may share their first name, and one search then rules them all out. */
    struct span lacked = span_text("");
    wire_for_each (option, job->options) {
        if (!span_starts_with(option, span_text("-I/")))
            continue;
        struct span folder = path_without_dots(span_skip(option, strlen("-I")));
        if (lacked.size > 0 && span_starts_with(folder, lacked))
            continue;
        struct span top = span_of(folder.data, 1 + strcspn(folder.data + 1, "/"));
        if (!memmem(text.data, text.size, top.data, top.size))
            lacked = top;
        else if (span_contains(text, folder.data))
            return true;
    }
    return false;
}

bool path_dependence_may_be_named(const struct job_message *job) {
    for (struct job_text text = {0}; job_texts_next_of_client(job, &text);) {
        if (has_include_by_macro(text.contents) || names_include_folder(job, text.contents))
            return true;
    }
    return false;
}

/* As a default argument, each of the first three names gives the caller's file. NVIDIA's asserts
 * pass their file to the last two, which the code may have replaced. */
static bool asks_for_callers_file(struct span text) {
    return contains_any(text,
                        "__builtin_FILE|_BUILTIN_FILE|source_location|__assertfail|__assert_fail");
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

static void collect_macros(struct search *search, struct span text) {
    search->is_found |= asks_for_callers_file(text);
    if (!mentions_macro(search, 0, text))
        return;
    for (struct word_reader reader = {.rest = text}; word_reader_next(&reader);) {
        if (reader.defined.size == 0 || !is_known_macro(search, reader.word) ||
            is_known_macro(search, reader.defined))
            continue;
        if (search->macro_count < MOST_MACROS)
            search->macros[search->macro_count++] = reader.defined;
        else
            search->is_found = true;
    }
}

/* NVIDIA's libraries pass their paths on whole, to an assert or a message that the output shows. */
static bool is_nvidias_library(const struct job_message *job, struct span path) {
    wire_for_each (option, job->options) {
        struct span rest = path;
        if (span_strip(&option, "-I") && span_strip(&rest, option.data) &&
            starts_with_any(rest, "/crt/|/cub/|/cuda/|/thrust/"))
            return true;
    }
    return false;
}

static bool may_use_path(const struct search *search, struct span text) {
    return mentions_macro(search, 0, text) || asks_for_callers_file(text);
}

bool path_dependence_may_be_computed_with(const struct job_message *job) {
    struct search search = {.macros = {span_text("__FILE__")}, .macro_count = 1};
    for (size_t known = 0; known < search.macro_count && !search.is_found;) {
        known = search.macro_count;
        for (struct job_text text = {0}; job_texts_next_of_client(job, &text);)
            collect_macros(&search, text.contents);
    }
    wire_for_each (option, job->options)
        search.is_found |= may_use_path(&search, option);
    for (struct job_text header = {0}; !search.is_found && virtual_files_next_opened(&header);) {
        if (!header.is_from_client && header.contents.size > 0)
            search.is_found = is_nvidias_library(job, header.path)
                                  ? mentions_macro(&search, 1, header.contents)
                                  : may_use_path(&search, header.contents);
    }
    return search.is_found;
}
