#include "daemon/compiler/files/root_dependence.h"

#include <assert.h>

#include "daemon/base/lexer.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/virtual_paths.h"
#include "util/alloc.h"
#include "util/path.h"

struct search {
    const struct job_message *job;
    struct text_set macros;    /* the macros that lead to __FILE__ */
    struct buffer definitions; /* every #define of the texts that are not trusted */
    bool is_found;
};

static void search_free(struct search *search) {
    text_set_free(&search->macros);
    buffer_free(&search->definitions);
}

static bool is_rooted(struct span path) {
    return span_starts_with(path, span_text(ROOT_PREFIX));
}

static bool is_beneath_root(const struct job_message *job, struct span path) {
    return is_rooted(path) || (path.data[0] != '/' && is_rooted(job->workdir));
}

/* A project may have folders of these names too, so the file must also have the licence. */
static bool is_trusted(struct span path, struct span text) {
    enum { LICENCE_BYTES = 3000 };
    struct span licence = span_of(text.data, text.size < LICENCE_BYTES ? text.size : LICENCE_BYTES);
    SCOPED_BUFFER(delimited);
    buffer_printf(&delimited, "/%.*s", SPAN_FORMAT(path));
    return contains_any(buffer_span(&delimited), "/crt/|/cub/|/cuda/std/|/cuda/__|/thrust/") &&
           contains_any(licence, "NVIDIA|LLVM");
}

/* NVRTC resolves ".." by text to tell whether it has read a guarded header. All roots seem to have
 * the same parent, so NVRTC would confuse files of the same name above two different roots. */
static bool leaves_its_root(const struct job_message *job, struct span path) {
    if (!span_contains(path, "..") || !is_beneath_root(job, path))
        return false;
    SCOPED_BUFFER(absolute);
    SCOPED_BUFFER(normal);
    if (path.data[0] != '/')
        buffer_printf(&absolute, "%.*s/", SPAN_FORMAT(job->workdir));
    buffer_append(&absolute, path);
    path_append_normal(&normal, must_span(&absolute));
    return !is_rooted(must_span(&normal));
}

static bool gives_own_path(const struct search *search, struct span word) {
    return span_is(word, "__FILE__") || span_is(word, "__FILE_NAME__") ||
           text_set_has(&search->macros, word);
}

static bool gives_other_path(struct span word) {
    return span_is(word, "__BASE_FILE__") || span_is(word, "__builtin_FILE") ||
           span_is(word, "_CCCL_BUILTIN_FILE") || span_is(word, "source_location") ||
           span_is(word, "__builtin_source_location");
}

/* Device code has no cout, cerr or stderr, so NVRTC never compiles the rest of such a statement. */
static bool starts_host_output(const struct word_reader *reader, struct span text) {
    struct span so_far = span_of(text.data, (size_t)(reader->rest.data - text.data));
    return ((span_is(reader->word, "cout") || span_is(reader->word, "cerr")) &&
            so_far.size >= strlen("std::cout") &&
            memcmp(reader->word.data - strlen("std::"), "std::", strlen("std::")) == 0) ||
           (span_is(reader->word, "stderr") && span_is(reader->before, "fprintf"));
}

/* Stops at anything that may end the statement, and at the end of a macro's definition. */
static void skip_statement(struct word_reader *reader) {
    for (struct span rest = reader->rest;; reader->rest = rest) {
        struct token token = lexer_next(&rest);
        if (token.kind == TOKEN_END || (span_is(token.text, "\n") && reader->defined.size > 0) ||
            (token.kind == TOKEN_OTHER && strchr(";#{}", token.text.data[0])))
            return;
    }
}

/* Learns the text's macros and, if `path_matters`, looks for places where they are expanded. */
static void scan(struct search *search, struct span text, bool path_matters) {
    for (struct word_reader reader = {.rest = text};
         !search->is_found && word_reader_next(&reader);) {
        if (starts_host_output(&reader, text))
            skip_statement(&reader);
        search->is_found = gives_other_path(reader.word);
        if (!gives_own_path(search, reader.word))
            continue;
        if (reader.defined.size > 0)
            text_set_add(&search->macros, reader.defined);
        else if (path_matters && !equals_any(reader.before, "ifdef|ifndef|defined|undef"))
            search->is_found = true;
    }
}

/* In-memory headers can come to hundreds of megabytes, so only their definitions are lexed. */
static void gather_definitions(struct search *search, struct span path, struct span text) {
    if (is_trusted(path, text))
        return;
    if (span_contains(text, "_FILE") || span_contains(text, "source_location"))
        scan(search, text, false);
    while (span_skip_past(&text, "define")) {
        const char *start = text.data - strlen("define");
        for (struct span line = span_text("\\"); line.size > 0 && line.data[line.size - 1] == '\\';)
            line = span_trim(span_cut(&text, '\n'), "\r");
        buffer_append(&search->definitions, span_of(start, (size_t)(text.data - start)));
        buffer_append_text(&search->definitions, "\n\n");
    }
}

static void look_for_expansions(struct search *search, struct span path, struct span text) {
    if (is_beneath_root(search->job, path) && !is_trusted(path, text) &&
        (search->macros.map.count > 0 || span_contains(text, "__FILE")))
        scan(search, text, true);
}

/* The source's real name may look like a trusted header's, so the search gets a neutral path. */
static struct span path_of_source(const struct job_message *job) {
    return span_text(is_beneath_root(job, job->name) ? ROOT_PREFIX : "/");
}

/* A definition follows -D or --define-macro, in the same word or as the next one. */
static void read_option(struct search *search, struct span option) {
    SCOPED_BUFFER(line);
    struct span definition = span_trim(option, " \t\r\n");
    if (span_strip(&definition, "--define-macro") || span_strip(&definition, "-D"))
        span_strip(&definition, "=");
    buffer_printf(&line, "#define %.*s\n", SPAN_FORMAT(definition));
    if (definition.size > 0 && definition.data[0] != '-' && definition.data[0] != '/')
        gather_definitions(search, span_text(""), buffer_span(&line));
}

/* PTX spells a string as a list of numbers. An unnamed string, such as an assert's, is a $str. */
static bool has_root_in_data(struct span ptx) {
    SCOPED_BUFFER(numbers);
    for (const char *byte = ROOT_PREFIX; *byte; byte++)
        buffer_printf(&numbers, "%d, ", *byte);
    if (!span_contains(ptx, buffer_text(&numbers)))
        return false;
    bool has_asserts = span_contains(ptx, "__assertfail");
    while (ptx.size > 0) {
        struct span line = span_cut(&ptx, '\n');
        if (span_contains(line, numbers.data) && !(has_asserts && span_contains(line, " $str")))
            return true;
    }
    return false;
}

/* Learns the macros that lead to __FILE__ through other macros. */
static void follow_definitions(struct search *search) {
    for (size_t known = 0; known < search->macros.map.count;) {
        known = search->macros.map.count;
        for (struct span rest = must_span(&search->definitions); rest.size > 0;) {
            /* Each is lexed alone, as a "define" cut out of a comment may open a literal. */
            const char *start = rest.data;
            span_skip_past(&rest, "\n\n");
            scan(search, span_of(start, (size_t)(rest.data - start)), false);
        }
    }
}

static void search_all_texts(struct search *search) {
    struct job_message job = *search->job;
    job.name = path_of_source(search->job);
    wire_for_each (option, job.options)
        read_option(search, option);
    for (struct job_text text = {0}; job_texts_next(&job, &text);)
        gather_definitions(search, text.path, text.contents);
    follow_definitions(search);
    for (struct job_text text = {0}; job_texts_next(&job, &text);)
        look_for_expansions(search, text.path, text.contents);
}

/* The state of the early checks. It can be static because a worker does only one job. */
static struct search so_far;

bool root_dependence_in_request(const struct job_message *job) {
    so_far.job = job;
    search_all_texts(&so_far);
    return so_far.is_found;
}

bool root_dependence_in_header(struct span path, struct span text) {
    const struct job_message *job = so_far.job;
    assert(job);
    size_t known = so_far.macros.map.count;
    if (text.size > 0 && leaves_its_root(job, path))
        return true;
    if ((known > 0 || span_contains(text, "_FILE")) && !is_trusted(path, text))
        scan(&so_far, text, is_beneath_root(job, path));
    if (so_far.macros.map.count > known)
        look_for_expansions(&so_far, path_of_source(job), job->source);
    return so_far.is_found;
}

bool root_dependence_in_job(const struct job_message *job, const struct job_output *output) {
    CLEANUP(search_free) struct search search = {.job = job};
    search_all_texts(&search);
    return search.is_found || has_root_in_data(buffer_span(&output->ptx));
}
