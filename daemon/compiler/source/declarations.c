#include "daemon/compiler/source/declarations.h"

#include "daemon/base/lexer.h"

enum { DEEPEST_CONDITION = 32, LONGEST_CONDITION = 100, MOST_NON_KERNEL_BYTES = 128 << 10 };

struct scanner {
    struct span rest;
    size_t line;
    struct {
        struct span text;
        bool is_else;
    } conditions[DEEPEST_CONDITION];
    size_t depth;

    size_t braces;
    struct buffer scope; /* "a::b::" */
    struct {
        size_t braces, scope_size;
    } namespaces[DEEPEST_CONDITION];
    size_t namespace_count;
    struct buffer instance; /* "<float, 1>" if a template's head was just read */
};

static struct token next_piece(struct scanner *scanner) {
    struct token token = lexer_next(&scanner->rest);
    for (size_t i = 0; i < token.text.size; i++)
        scanner->line += token.text.data[i] == '\n';
    return token;
}

static void read_directive(struct scanner *scanner, const char *hash) {
    struct span word = span_text(""), text = span_of(hash, 1);
    for (struct token token;
         (token = next_piece(scanner)).kind != TOKEN_END && !span_is(token.text, "\n");) {
        if (token.kind == TOKEN_WORD && word.size == 0)
            word = token.text;
        if (token.kind != TOKEN_SPACE && token.kind != TOKEN_COMMENT &&
            scanner->rest.data - hash <= LONGEST_CONDITION)
            text.size = (size_t)(scanner->rest.data - hash);
    }
    if (span_starts_with(word, span_text("if")))
        scanner->depth++;
    else if (span_is(word, "endif") && scanner->depth > 0)
        scanner->depth--;
    if (scanner->depth == 0 || scanner->depth > DEEPEST_CONDITION)
        return;
    if (span_is(word, "else")) {
        scanner->conditions[scanner->depth - 1].is_else = true;
    } else if (span_starts_with(word, span_text("if")) ||
               span_starts_with(word, span_text("elif"))) {
        scanner->conditions[scanner->depth - 1].text = text;
        scanner->conditions[scanner->depth - 1].is_else = false;
    }
}

static struct token next_code(struct scanner *scanner) {
    for (;;) {
        struct token token = next_piece(scanner);
        scanner->braces += span_is(token.text, "{");
        scanner->braces -= scanner->braces > 0 && span_is(token.text, "}");
        size_t open = scanner->namespace_count;
        if (open > 0 && scanner->braces < scanner->namespaces[open - 1].braces)
            scanner->scope.size = scanner->namespaces[--scanner->namespace_count].scope_size;
        if (span_is(token.text, "#"))
            read_directive(scanner, token.text.data);
        else if (token.kind != TOKEN_SPACE && token.kind != TOKEN_COMMENT)
            return token;
    }
}

static bool ends_declaration(struct token token) {
    return token.kind == TOKEN_END ||
           (token.kind == TOKEN_OTHER && strchr(";{}=", token.text.data[0]));
}

/* Reads to the declaration's end, and returns the function's name, or an empty span for a variable.
 * The name is the last plain word before a parenthesis, since attributes such as
 * __launch_bounds__(256) come first. */
static struct span read_function_name(struct scanner *scanner, bool *has_body) {
    struct span name = span_text("");
    struct token previous = {0}, token;
    size_t depth = 0;
    for (;
         (token = next_code(scanner)).kind != TOKEN_END && (depth > 0 || !ends_declaration(token));
         previous = token) {
        if (span_is(token.text, "(") && depth++ == 0 && previous.kind == TOKEN_WORD &&
            !span_starts_with(previous.text, span_text("__")) &&
            !span_is(previous.text, "noexcept"))
            name = previous.text;
        depth -= depth > 0 && span_is(token.text, ")");
    }
    *has_body = span_is(token.text, "{");
    return name;
}

static bool is_include_guard(struct span condition) {
    return span_starts_with(condition, span_text("#ifndef")) &&
           (span_contains(condition, "_H") || span_contains(condition, "_CUH"));
}

static void describe_conditions(const struct scanner *scanner, struct buffer *out) {
    for (size_t i = 0; i < scanner->depth && i < DEEPEST_CONDITION; i++) {
        if (i > 0 || !is_include_guard(scanner->conditions[i].text))
            buffer_printf(out, "%s%s%.*s", out->size ? " or " : "",
                          scanner->conditions[i].is_else ? "the #else of " : "",
                          SPAN_FORMAT(scanner->conditions[i].text));
    }
}

static void read_declaration(struct scanner *scanner, bool is_kernel, struct span file,
                             struct symbols *present, struct buffer *non_kernels) {
    SCOPED_BUFFER(place);
    SCOPED_BUFFER(detail);
    bool has_body = false;
    buffer_printf(&place, "%.*s:%zu", SPAN_FORMAT(file), scanner->line);
    describe_conditions(scanner, &detail);
    struct span name = read_function_name(scanner, &has_body);
    if (name.size == 0 || (is_kernel && symbols_have_plain_kernel(present, name)))
        return;
    enum absence absence = !is_kernel                   ? ABSENT_DEVICE_FUNCTION
                           : !has_body                  ? ABSENT_UNDEFINED
                           : scanner->instance.size > 0 ? ABSENT_TEMPLATE
                                                        : ABSENT_CONDITIONAL;
    if (absence == ABSENT_TEMPLATE) {
        detail.size = 0;
        buffer_printf(&detail, "%s%.*s%s", buffer_text(&scanner->scope), SPAN_FORMAT(name),
                      buffer_text(&scanner->instance));
    }
    if (absence != ABSENT_CONDITIONAL || detail.size > 0)
        wire_list_add_message(
            non_kernels, &non_kernel_schema,
            &(struct non_kernel_record){name, absence, buffer_span(&place), buffer_span(&detail)});
}

static void read_namespace(struct scanner *scanner) {
    size_t outer_size = scanner->scope.size;
    struct token token;
    while (!ends_declaration(token = next_code(scanner))) {
        if (token.kind == TOKEN_WORD)
            buffer_printf(&scanner->scope, "%.*s::", SPAN_FORMAT(token.text));
    }
    if (span_is(token.text, "{") && scanner->namespace_count < DEEPEST_CONDITION) {
        scanner->namespaces[scanner->namespace_count].braces = scanner->braces;
        scanner->namespaces[scanner->namespace_count++].scope_size = outer_size;
    } else if (scanner->scope.size > outer_size) { /* an alias, or a using-directive */
        scanner->scope.size = outer_size;
    }
}

/* Invents arguments that fit the template's parameters, to show how an instance is written. */
static void read_template_head(struct scanner *scanner) {
    struct buffer *out = &scanner->instance;
    size_t depth = 0;
    bool starts_parameter = false;
    out->size = 0;
    do {
        struct token token = next_code(scanner);
        if (token.kind == TOKEN_END || span_is(token.text, ";"))
            return;
        if (starts_parameter && token.kind == TOKEN_WORD)
            buffer_printf(out, "%s%s", out->size ? ", " : "<",
                          span_is(token.text, "class") || span_is(token.text, "typename") ? "float"
                          : span_is(token.text, "bool")                                   ? "true"
                                                                                          : "1");
        depth += span_is(token.text, "<");
        starts_parameter = depth == 1 && (span_is(token.text, "<") || span_is(token.text, ","));
        depth -= depth > 0 && span_is(token.text, ">");
    } while (depth > 0);
    buffer_append_text(out, out->size ? ">" : "");
}

void declarations_scan(struct span text, struct span file, struct symbols *present,
                       struct buffer *non_kernels) {
    struct scanner scanner = {.rest = text, .line = 1};
    for (struct token token; non_kernels->size < MOST_NON_KERNEL_BYTES &&
                             (token = next_code(&scanner)).kind != TOKEN_END;) {
        bool is_kernel = span_is(token.text, "__global__");
        bool is_function = is_kernel || span_is(token.text, "__device__");
        if (is_function)
            read_declaration(&scanner, is_kernel, file, present, non_kernels);
        else if (span_is(token.text, "template"))
            read_template_head(&scanner);
        else if (span_is(token.text, "namespace"))
            read_namespace(&scanner);
        if (is_function || ends_declaration(token))
            scanner.instance.size = 0;
    }
    buffer_free(&scanner.scope);
    buffer_free(&scanner.instance);
}
