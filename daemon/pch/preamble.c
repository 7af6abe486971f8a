#include "daemon/pch/preamble.h"

#include <assert.h>

#include "daemon/base/lexer.h"
#include "util/alloc.h"
#include "util/path.h"

enum { MOST_BYTES_READ = 64 << 10 };

struct directive {
    struct span text; /* from its # to its newline */
    struct span name, first_argument;
    size_t line;
};

static size_t count_lines(struct span text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += text.data[i] == '\n';
    return count;
}

static bool is_blank(struct token token) {
    return token.kind == TOKEN_SPACE || token.kind == TOKEN_COMMENT;
}

/* A backslash continues a comment on the next line for the compiler, but not for our lexer. */
static bool is_continued_comment(struct token token) {
    struct span text = span_trim(token.text, " \t\r");
    return token.kind == TOKEN_COMMENT && text.data[text.size - 1] == '\\';
}

/* An odd comment draws a warning from the compiler, or may end elsewhere than our lexer thinks. It
 * has a trigraph, a NUL or 0xff byte, a nested opening, or a line splice after a star. */
static bool is_odd_comment(struct span text) {
    struct span inside = span_skip(text, strlen("/*"));
    for (struct span rest = inside; span_skip_past(&rest, "??");) {
        struct span next = span_trim(rest, "?");
        if (next.size > 0 && strchr("=/'()!<>-", next.data[0]))
            return true;
    }
    return span_has_nul(inside) || span_contains(inside, "\xff") ||
           (text.data[1] == '*' && (span_contains(inside, "/*") || span_contains(inside, "*\\\n") ||
                                    span_contains(inside, "*\\\r")));
}

/* A PCH is made without the comments, and a compile that uses it skips them, so an odd comment
 * would lose its effect. */
static bool has_odd_comment_before_code(struct span source) {
    bool is_in_directive = false;
    for (struct token token; (token = lexer_next(&source)).kind != TOKEN_END;) {
        if (token.kind == TOKEN_COMMENT && is_odd_comment(token.text))
            return true;
        if (span_is(token.text, "#") || span_is(token.text, "\n"))
            is_in_directive = token.text.data[0] == '#';
        else if (!is_blank(token) && !is_in_directive)
            break;
    }
    return false;
}

static bool next_directive(struct span *rest, size_t *line, struct directive *directive) {
    struct token token;
    while (is_blank(token = lexer_next(rest)) && !is_continued_comment(token))
        *line += count_lines(token.text);
    if (!span_is(token.text, "#"))
        return false;
    *directive = (struct directive){.text = token.text, .line = *line};
    while (!span_is((token = lexer_next(rest)).text, "\n")) {
        if (token.kind == TOKEN_END || is_continued_comment(token))
            return false;
        if (!is_blank(token) && !directive->first_argument.data)
            *(directive->name.data ? &directive->first_argument : &directive->name) = token.text;
    }
    directive->text.size = (size_t)(rest->data - directive->text.data);
    *line += count_lines(directive->text);
    return true;
}

/* A PCH is made under another program name, so its directives must not depend on that name or
 * change it. An #include of a macro could do so unseen. */
static bool depends_on_program(const struct directive *directive) {
    struct span argument = directive->first_argument;
    return span_is(directive->name, "line") || span_contains(directive->text, "__FILE") ||
           span_contains(directive->text, "__BASE_") ||
           (span_is(directive->name, "include") &&
            !(argument.size > 0 && strchr("<\"", argument.data[0])));
}

static void read_directives(struct preamble *preamble, struct span source, bool keeps_lines) {
    struct directive directive;
    size_t line = 0, lines_written = 0, depth = 0;
    bool has_new_include = false;
    while (next_directive(&source, &line, &directive) && !depends_on_program(&directive)) {
        /* A condition or a pragma can use __LINE__ through any macro, so it keeps its line. */
        bool is_evaluated = span_is(directive.name, "if") || span_is(directive.name, "elif") ||
                            span_is(directive.name, "pragma");
        for (; (keeps_lines || is_evaluated) && lines_written < directive.line; lines_written++)
            buffer_append_text(&preamble->text, "\n");
        buffer_append(&preamble->text, directive.text);
        lines_written += count_lines(directive.text);
        if (span_is(directive.name, "endif") && depth-- == 0)
            return;
        depth += span_starts_with(directive.name, span_text("if"));
        has_new_include |= span_is(directive.name, "include");
        if (depth == 0 && has_new_include)
            vector_push(&preamble->ends, preamble->text.size);
        has_new_include &= depth > 0;
    }
}

/* An output that contains the working directory also contains the program's name, in forms that a
 * worker could not find. The PCH must then be made under that very name. */
static bool needs_own_name(const struct job_message *job) {
    return job->workdir.size > 0;
}

/* Otherwise only the program's folder matters, because quoted includes are sought there. */
static struct span name_in_setting(const struct job_message *job) {
    return needs_own_name(job)
               ? job->name
               : span_of(job->name.data, job->name.size - path_file_name(job->name).size);
}

struct setting {
    struct span parts[7];
};

static struct setting setting_of(const struct job_message *job) {
    struct span raw = span_text(job->flags & COMPILE_RAW ? "raw" : "");
    return (struct setting){{job->toolchain, job->options, job->headers, job->workdir,
                             job->shell_workdir, name_in_setting(job), raw}};
}

bool preamble_read(struct preamble *preamble, const struct request *request) {
    const struct job_message *job = &request->job;
    struct span start = job->source;
    start.size = start.size < MOST_BYTES_READ ? start.size : MOST_BYTES_READ;
    if (request->rules_out_pch || has_odd_comment_before_code(start) ||
        span_contains(job->headers, "__BASE_"))
        return false;
    if (request->has_pre_include)
        vector_push(&preamble->ends, 0);
    read_directives(preamble, start, needs_own_name(job));
    if (preamble->text.failed || preamble->ends.failed)
        out_of_memory();
    if (preamble->ends.count == 0) {
        preamble_free(preamble);
        return false;
    }
    struct setting setting = setting_of(job);
    for (size_t i = 0; i < COUNT_OF(setting.parts); i++)
        preamble->setting = key_extend(preamble->setting, setting.parts[i]);
    return true;
}

void preamble_free(struct preamble *preamble) {
    buffer_free(&preamble->text);
    vector_free(&preamble->ends);
}

size_t preamble_common_start(const struct preamble *preamble, struct span text) {
    size_t common = 0, best = NO_COMMON_START;
    while (common < text.size && common < preamble->text.size &&
           text.data[common] == preamble->text.data[common])
        common++;
    for (size_t i = 0; i < preamble->ends.count && preamble->ends.items[i] <= common; i++)
        best = preamble->ends.items[i];
    return best;
}

struct request *preamble_request(const struct preamble *preamble, size_t length,
                                 const struct request *request) {
    assert(length <= preamble->text.size);
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(name);
    struct job_message job = request->job;
    buffer_append(&source, span_of(buffer_span(&preamble->text).data, length));
    buffer_append_text(&source, ";");
    buffer_append(&name, name_in_setting(&job));
    buffer_append_text(&name, needs_own_name(&job) ? "" : PCH_PROGRAM_MARK ".cu");
    job.source = must_span(&source);
    job.name = must_span(&name);
    job.name_expressions = span_text("");
    struct request *pch_request = request_for_job(&job);
    pch_request->kind = request->kind;
    pch_request->mtimes_count = request->mtimes_count;
    pch_request->toolkit_dots = request->toolkit_dots;
    pch_request->has_pre_include = request->has_pre_include;
    return pch_request;
}

bool preamble_is_served_by(const struct preamble *preamble, const struct job_message *job,
                           const struct job_message *pch_job) {
    struct setting own = setting_of(job), of_pch = setting_of(pch_job);
    for (size_t i = 0; i < COUNT_OF(own.parts); i++) {
        if (!span_equal(own.parts[i], of_pch.parts[i]))
            return false;
    }
    struct span text = span_of(pch_job->source.data, pch_job->source.size - 1);
    return preamble_common_start(preamble, text) == text.size;
}
