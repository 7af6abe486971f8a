#include "daemon/compiler/root_dependence.h"

#include "daemon/base/alloc.h"
#include "daemon/base/lexer.h"
#include "daemon/compiler/virtual_files.h"
#include "proto/virtual_paths.h"
#include "util/map.h"
#include "util/path.h"

struct search {
    const struct job_message *job;
    struct map macros;         /* those that lead to __FILE__; each name follows its node */
    struct buffer definitions; /* every #define of the texts that are not trusted */
    bool is_found;
};

static void search_free(struct search *search) {
    map_clear(&search->macros, map_node_free);
    buffer_free(&search->definitions);
}

static bool is_rooted(struct span path) {
    return span_starts_with(path, span_text(ROOT_PREFIX));
}

static bool is_beneath_root(const struct job_message *job, struct span path) {
    return is_rooted(path) || (path.data[0] != '/' && is_rooted(job->workdir));
}

/* A project may have a folder of such a name too, so the file's licence must be there as well. */
static bool is_trusted(struct span path, struct span text) {
    enum { LICENCE_BYTES = 3000 };
    static const char *const folders[] = {"/crt/", "/cub/", "/cuda/std/", "/cuda/__", "/thrust/"};
    struct span licence = span_of(text.data, text.size < LICENCE_BYTES ? text.size : LICENCE_BYTES);
    SCOPED_BUFFER(delimited);
    buffer_printf(&delimited, "/%.*s", SPAN_FORMAT(path));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (span_contains(buffer_span(&delimited), folders[i]))
            return span_contains(licence, "NVIDIA") || span_contains(licence, "LLVM");
    }
    return false;
}

/* NVRTC resolves ".." by text to tell whether it has read a guarded header. All roots seem to have
 * the same parent, so it would take a file above one for its namesake above another. */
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
           map_find(&search->macros, word);
}

static bool gives_other_path(struct span word) {
    return span_is(word, "__BASE_FILE__") || span_is(word, "__builtin_FILE") ||
           span_is(word, "_CCCL_BUILTIN_FILE") || span_is(word, "source_location") ||
           span_is(word, "__builtin_source_location");
}

static void add_macro(struct search *search, struct span name) {
    if (map_find(&search->macros, name))
        return;
    struct map_node *node = must_alloc(sizeof *node + name.size);
    map_insert(&search->macros, node, span_of(memcpy(node + 1, name.data, name.size), name.size));
}

static bool only_names_macro(struct span word) {
    return span_is(word, "ifdef") || span_is(word, "ifndef") || span_is(word, "defined") ||
           span_is(word, "undef");
}

/* Device code has no such streams, so NVRTC never compiles the rest of this statement. */
static bool starts_host_output(const struct word_reader *reader, struct span text) {
    struct span so_far = span_of(text.data, (size_t)(reader->rest.data - text.data));
    return ((span_is(reader->word, "cout") || span_is(reader->word, "cerr")) &&
            so_far.size >= strlen("std::cout") &&
            memcmp(reader->word.data - strlen("std::"), "std::", strlen("std::")) == 0) ||
           (span_is(reader->word, "stderr") && span_is(reader->before, "fprintf"));
}

/* It stops at anything that may end the statement, and at the end of a macro's definition. */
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
            add_macro(search, reader.defined);
        else if (path_matters && !only_names_macro(reader.before))
            search->is_found = true;
    }
}

/* In-memory headers can come to hundreds of megabytes, so only their definitions are lexed. */
static void gather_definitions(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    (void)is_clients;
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

static void look_for_expansions(void *owner, struct span path, struct span text, bool is_clients) {
    struct search *search = owner;
    (void)is_clients;
    if (is_beneath_root(search->job, path) && !is_trusted(path, text) &&
        (search->macros.count > 0 || span_contains(text, "__FILE")))
        scan(search, text, true);
}

/* The program's name may look like a trusted header's. */
static struct span path_of_source(const struct job_message *job) {
    return span_text(is_beneath_root(job, job->name) ? ROOT_PREFIX : "/");
}

static void read_all_texts(struct search *search,
                           void (*read)(void *, struct span, struct span, bool)) {
    struct named_text header;
    read(search, path_of_source(search->job), search->job->source, true);
    for (struct span rest = search->job->headers;
         wire_list_next_message(&rest, &named_text_schema, &header);)
        read(search, header.name, header.text, true);
    files_each_opened(read, search);
}

/* A definition follows -D or --define-macro, in the same word or as the next one. */
static void read_option(struct search *search, struct span option) {
    SCOPED_BUFFER(line);
    struct span definition = span_trim(option, " \t\r\n");
    if (span_strip(&definition, "--define-macro") || span_strip(&definition, "-D"))
        span_strip(&definition, "=");
    buffer_printf(&line, "#define %.*s\n", SPAN_FORMAT(definition));
    if (definition.size > 0 && definition.data[0] != '-' && definition.data[0] != '/')
        gather_definitions(search, span_text(""), buffer_span(&line), true);
}

/* PTX has a string as a list of numbers, in a variable that is called $str unless it was named. */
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
    for (size_t known = 0; known < search->macros.count;) {
        known = search->macros.count;
        for (struct span rest = must_span(&search->definitions); rest.size > 0;) {
            /* Each is lexed alone, as one that was cut out of a comment may open a literal. */
            const char *start = rest.data;
            span_skip_past(&rest, "\n\n");
            scan(search, span_of(start, (size_t)(rest.data - start)), false);
        }
    }
}

static void search_all_texts(struct search *search) {
    wire_for_each (option, search->job->options)
        read_option(search, option);
    read_all_texts(search, gather_definitions);
    follow_definitions(search);
    read_all_texts(search, look_for_expansions);
}

/* A worker has one job. */
static struct search so_far;

bool root_dependence_in_request(const struct job_message *job) {
    so_far.job = job;
    search_all_texts(&so_far);
    return so_far.is_found;
}

bool root_dependence_in_header(struct span path, struct span text) {
    const struct job_message *job = so_far.job;
    size_t known = so_far.macros.count;
    if (text.size > 0 && leaves_its_root(job, path))
        return true;
    if ((known > 0 || span_contains(text, "_FILE")) && !is_trusted(path, text))
        scan(&so_far, text, is_beneath_root(job, path));
    if (so_far.macros.count > known)
        look_for_expansions(&so_far, path_of_source(job), job->source, true);
    return so_far.is_found;
}

bool root_dependence_in_job(const struct job_message *job, const struct product *product) {
    CLEANUP(search_free) struct search search = {.job = job};
    search_all_texts(&search);
    return search.is_found || has_root_in_data(buffer_span(&product->ptx));
}
