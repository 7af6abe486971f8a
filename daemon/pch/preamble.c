#include "daemon/pch/preamble.h"

#include "daemon/base/alloc.h"
#include "daemon/base/lexer.h"
#include "daemon/request/option_rules.h"
#include "util/path.h"

enum { MOST_BYTES = 64 << 10 };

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

/* The lexer ends such a comment with its line, and the compiler does not. */
static bool continues(struct token token) {
    struct span text = span_trim(token.text, " \t\r");
    return token.kind == TOKEN_COMMENT && text.data[text.size - 1] == '\\';
}

/* The compiler warns of these, or ends them elsewhere than the lexer does. */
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

/* A compile with a PCH skips them unread, and the PCH was made without them. */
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
    while (is_blank(token = lexer_next(rest)) && !continues(token))
        *line += count_lines(token.text);
    if (!span_is(token.text, "#"))
        return false;
    *directive = (struct directive){.text = token.text, .line = *line};
    while (!span_is((token = lexer_next(rest)).text, "\n")) {
        if (token.kind == TOKEN_END || continues(token))
            return false;
        if (!is_blank(token) && !directive->first_argument.data)
            *(directive->name.data ? &directive->first_argument : &directive->name) = token.text;
    }
    directive->text.size = (size_t)(rest->data - directive->text.data);
    *line += count_lines(directive->text);
    return true;
}

/* A PCH is made under another program name. Only text that it has itself may include. */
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
        /* A condition or a pragma can reach __LINE__ through any macro. */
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
            buffer_append(&preamble->ends, span_of(&preamble->text.size, sizeof(size_t)));
        has_new_include &= depth > 0;
    }
}

/* The output then has the program's name in ways that a worker could not find. */
static bool needs_own_name(const struct job_message *job) {
    return job->workdir.size > 0;
}

/* Quoted includes are sought beside the program. */
static struct span name_that_counts(const struct job_message *job) {
    const char *slash = memrchr(job->name.data, '/', job->name.size);
    return needs_own_name(job)
               ? job->name
               : span_of(job->name.data, slash ? (size_t)(slash + 1 - job->name.data) : 0);
}

enum { SETTING_PARTS = 7 };

static void list_setting(const struct job_message *job, struct span parts[SETTING_PARTS]) {
    const struct span all[SETTING_PARTS] = {job->toolchain,
                                            job->options,
                                            job->headers,
                                            job->workdir,
                                            job->shell_workdir,
                                            name_that_counts(job),
                                            span_text(job->flags & COMPILE_RAW ? "raw" : "")};
    memcpy(parts, all, sizeof all);
}

/* Debug information, LTO-IR and Tile IR have names that count lines and types, the maker's own
 * among them. Brief diagnostics are laid out so that a worker cannot join the two logs. A folder or
 * a macro may have any word in it. */
static bool rules_out_pch(struct span option) {
    struct span value;
    option = span_trim(option, BLANKS);
    const struct option_rule *rule = option_rule_for(option, &value);
    if (!span_starts_with(option, span_text("-")) || strchr("ID", option.data[1]) ||
        (rule && (rule->action == ACTION_PATH || rule->action == ACTION_FOLDER)))
        return false;
    return span_is(option, "-G") || span_contains(option, "device-debug") ||
           span_contains(option, "lto") || span_contains(option, "dlink-time") ||
           span_contains(option, "brief") || span_contains(option, "pch") ||
           (rule && rule->action == ACTION_TILE);
}

bool preamble_read(struct preamble *preamble, const struct request *request) {
    const struct job_message *job = &request->job;
    struct span parts[SETTING_PARTS];
    struct span start =
        span_of(job->source.data, job->source.size < MOST_BYTES ? job->source.size : MOST_BYTES);
    if (has_odd_comment_before_code(start) || span_contains(job->options, "__BASE_") ||
        span_contains(job->headers, "__BASE_"))
        return false;
    wire_for_each (option, job->options) {
        if (rules_out_pch(option))
            return false;
        if (preamble->ends.size == 0 && (span_contains(option, "-pre-include") ||
                                         span_starts_with(option, span_text("-include"))))
            buffer_append(&preamble->ends, span_of(&(size_t){0}, sizeof(size_t)));
    }
    read_directives(preamble, start, needs_own_name(job));
    must_span(&preamble->text);
    if (must_span(&preamble->ends).size == 0) {
        preamble_free(preamble);
        return false;
    }
    list_setting(job, parts);
    for (size_t i = 0; i < SETTING_PARTS; i++)
        preamble->setting = key_extend(preamble->setting, parts[i]);
    return true;
}

void preamble_free(struct preamble *preamble) {
    buffer_free(&preamble->text);
    buffer_free(&preamble->ends);
}

size_t preamble_common_start(const struct preamble *preamble, struct span text) {
    const size_t *ends = (const size_t *)preamble->ends.data;
    size_t common = 0, best = NO_COMMON_START;
    while (common < text.size && common < preamble->text.size &&
           text.data[common] == preamble->text.data[common])
        common++;
    for (size_t i = 0; i < preamble->ends.size / sizeof *ends && ends[i] <= common; i++)
        best = ends[i];
    return best;
}

struct request *preamble_request(const struct preamble *preamble, size_t length,
                                 const struct request *request) {
    SCOPED_BUFFER(source);
    SCOPED_BUFFER(name);
    struct job_message job = request->job;
    buffer_append(&source, span_of(buffer_span(&preamble->text).data, length));
    buffer_append_text(&source, ";");
    buffer_append(&name, name_that_counts(&job));
    buffer_append_text(&name, needs_own_name(&job) ? "" : PCH_PROGRAM_MARK ".cu");
    job.source = must_span(&source);
    job.name = must_span(&name);
    job.name_expressions = span_text("");
    struct request *maker = request_for_job(&job);
    maker->kind = request->kind;
    maker->mtimes_count = request->mtimes_count;
    maker->toolkit_dots = request->toolkit_dots;
    return maker;
}

bool preamble_is_served_by(const struct preamble *preamble, const struct job_message *job,
                           const struct job_message *maker) {
    struct span own[SETTING_PARTS], makers[SETTING_PARTS];
    list_setting(job, own);
    list_setting(maker, makers);
    for (size_t i = 0; i < SETTING_PARTS; i++) {
        if (!span_equal(own[i], makers[i]))
            return false;
    }
    struct span text = span_of(maker->source.data, maker->source.size - 1);
    return preamble_common_start(preamble, text) == text.size;
}
