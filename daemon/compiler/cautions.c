#include "daemon/compiler/cautions.h"

#include <stdlib.h>

#include "daemon/base/lexer.h"
#include "daemon/compiler/clients_texts.h"
#include "daemon/compiler/tool_log.h"
#include "proto/cuda/diagnostics.h"

enum { FIRST_SPECIFIC_ARCH = 90, FIRST_FAMILY_ARCH = 100 };

/* `arch` has no suffix. False if the client's texts test none of those macros. */
static bool note_other_branch(const struct job_message *job, const char *macros, struct span arch,
                              char suffix, struct product *product) {
    SCOPED_BUFFER(note);
    struct span macro = clients_texts_find_word(job, macros);
    if (macro.size == 0)
        return false;
    buffer_printf(
        &note, "the source tests %.*s, which is off for %s; --arch %.*s%c takes the other branch",
        SPAN_FORMAT(macro), job->arch.data, SPAN_FORMAT(arch), suffix);
    product_remark(product, NOTE_PREFIX, buffer_text(&note));
    return true;
}

/* Code for sm_90a often has a fallback that only traps, and a compile for sm_90 keeps that. */
static void note_features(const struct job_message *job, struct product *product) {
    SCOPED_BUFFER(macros);
    struct span digits = job->arch;
    char *suffix;
    span_cut(&digits, '_');
    unsigned long number = strtoul(digits.data, &suffix, 10);
    struct span arch = span_of(job->arch.data, (size_t)(suffix - job->arch.data));
    if (number < FIRST_SPECIFIC_ARCH || *suffix == 'a')
        return;
    buffer_printf(
        &macros,
        "__CUDA_ARCH_FEAT_SM%lu_ALL|SM%lu_ALL|NV_HAS_FEATURE_SM_%lua|__CUDA_ARCH_SPECIFIC__",
        number, number, number);
    if (note_other_branch(job, buffer_text(&macros), arch, 'a', product) || *suffix == 'f')
        return;
    macros.size = 0;
    buffer_printf(&macros, "__CUDA_ARCH_FAMILY_SPECIFIC__|NV_HAS_FEATURE_SM_%luf",
                  number / 10 * 10);
    note_other_branch(job, buffer_text(&macros), arch, number < FIRST_FAMILY_ARCH ? 'a' : 'f',
                      product);
}

static bool has_libcudacxx_integers(const struct product *product) {
    wire_for_each (path, buffer_span(&product->headers)) {
        if (span_contains(path, "/stand_ins/stdint.h"))
            return true;
    }
    return false;
}

/* A struct with such a member has another layout here than in the host code that fills it. */
static void note_fast_integers(const struct job_message *job, struct product *product) {
    SCOPED_BUFFER(note);
    if (!has_libcudacxx_integers(product))
        return;
    struct span type =
        clients_texts_find_word(job, "int_fast16_t|uint_fast16_t|int_fast32_t|uint_fast32_t");
    buffer_printf(&note,
                  "%.*s has just the width in its name here, but 64 bits under nvcc and on the "
                  "host; for data that the host shares, use a type of exact width",
                  SPAN_FORMAT(type));
    if (type.size > 0)
        product_remark(product, NOTE_PREFIX, buffer_text(&note));
}

static struct span next_code(struct span *text) {
    struct token token;
    while ((token = lexer_next(text)).kind == TOKEN_SPACE || token.kind == TOKEN_COMMENT) {
    }
    return token.text;
}

/* Reads what follows a closing brace, up to a declarator or the end of the declaration. */
static bool is_layout_attribute(struct span text) {
    enum { LONGEST_ATTRIBUTE = 12 };
    struct span word = next_code(&text);
    bool is_attribute = span_is(word, "__attribute__") || span_is(word, "__align__");
    for (int i = 0; is_attribute && i < LONGEST_ATTRIBUTE; i++) {
        if (span_is(word, "__align__") || contains_any(word, "packed|aligned"))
            break;
        word = next_code(&text);
        is_attribute = word.size > 0 && !span_is(word, ")") && i + 1 < LONGEST_ATTRIBUTE;
    }
    /* The same attribute may begin a declaration that follows a function, and a type comes next. */
    size_t words = 0, depth = 0;
    while (is_attribute && (word = next_code(&text)).size > 0 && !strchr(";,={[", word.data[0])) {
        depth += span_is(word, "(");
        words += depth == 0 && is_identifier(word);
        depth -= depth > 0 && span_is(word, ")");
    }
    return is_attribute && words <= 1;
}

static bool has_ignored_layout(struct span text) {
    if (!contains_any(text, "__align__|packed|aligned"))
        return false;
    for (struct span word; (word = next_code(&text)).size > 0;) {
        if ((span_is(word, "}") && is_layout_attribute(text)) ||
            (span_is(word, "gnu") && span_starts_with(text, span_text("::packed"))))
            return true;
    }
    return false;
}

/* These compile under both, and mean something else here. */
static void note_gcc_habits(const struct job_message *job, struct product *product) {
    if (clients_texts_any(job, has_ignored_layout))
        product_remark(product, WARNING_PREFIX,
                       "NVRTC ignores an alignment or packing after a struct's closing brace, and "
                       "gnu::packed, so that struct is not laid out as under nvcc; write "
                       "struct __align__(N) or struct __attribute__((packed))");
    if (!span_contains(job->options, "-D__BYTE_ORDER__") &&
        clients_texts_find_word(job, "__BYTE_ORDER__").size > 0)
        product_remark(product, NOTE_PREFIX,
                       "the source tests __BYTE_ORDER__, which NVRTC does not define; for nvcc's "
                       "branch, give -D__BYTE_ORDER__=1234 -D__ORDER_LITTLE_ENDIAN__=1234");
}

static void note_tuple_parameters(const struct job_message *job, struct product *product) {
    struct span kernels = buffer_span(&product->symbols.kernels);
    if (span_contains(kernels, "cuda::std::") && span_contains(kernels, "::tuple<") &&
        clients_texts_find_word(job, "cuda").size == 0)
        product_remark(product, NOTE_PREFIX,
                       "a kernel takes a std::tuple, which is libcu++'s here; the host's has its "
                       "members in the opposite order, so pass a struct or a cuda::std::tuple");
}

/* Reads what follows a type's name: template arguments, a name, and no parameters. */
static bool declares_variable(struct span text, struct span *arguments) {
    struct span word = next_code(&text);
    const char *start = text.data;
    if (!span_is(word, "<"))
        return false;
    for (size_t depth = 1; depth > 0 && (word = next_code(&text)).size > 0;)
        depth = depth + span_is(word, "<") - span_is(word, ">");
    *arguments = span_of(start, (size_t)(text.data - start));
    return is_identifier(next_code(&text)) && (word = next_code(&text)).size > 0 &&
           strchr(";,=[{", word.data[0]);
}

/* `text` follows a "std". Atomics of four and eight bytes are laid out as the host's. */
static bool has_other_layout(struct span text) {
    struct span arguments, type = span_strip(&text, "::") ? next_code(&text) : span_text("");
    if (span_is(type, "atomic"))
        return declares_variable(text, &arguments) && !span_contains(arguments, "*") &&
               contains_any(arguments, "bool|char|short|int8_t|int16_t");
    return (span_is(type, "complex") || span_is(type, "bitset")) &&
           declares_variable(text, &arguments);
}

/* Where a reader of C++ stands, as far as brackets and keywords tell. */
struct place {
    uint64_t in_struct; /* a bit for each open brace, the innermost lowest */
    size_t parentheses;
    bool is_struct_head, takes_no_room;
};

static void advance(struct place *place, struct span word) {
    if (span_is(word, "struct") || span_is(word, "class"))
        place->is_struct_head = place->parentheses == 0;
    else if (span_is(word, "__device__") || span_is(word, "__global__") || span_is(word, "void"))
        place->is_struct_head = false; /* "class" was of a function's template parameter */
    else if (span_is(word, "static") || span_is(word, "typedef"))
        place->takes_no_room = true;
    else if (span_is(word, "("))
        place->parentheses++;
    else if (span_is(word, ")") && place->parentheses > 0)
        place->parentheses--;
    else if (span_is(word, "{"))
        place->in_struct = place->in_struct << 1 | place->is_struct_head;
    else if (span_is(word, "}"))
        place->in_struct >>= 1;
    if (strchr(";{}", word.data[0]))
        place->is_struct_head = place->takes_no_room = false;
}

static bool has_member_of_other_layout(struct span text) {
    struct place place = {0};
    if (!contains_any(text, "std::complex|std::bitset|std::atomic"))
        return false;
    for (struct span word; (word = next_code(&text)).size > 0; advance(&place, word)) {
        if (span_is(word, "cuda"))
            span_strip(&text, "::std");
        else if (span_is(word, "std") && (place.in_struct & 1) && place.parentheses == 0 &&
                 !place.takes_no_room && has_other_layout(text))
            return true;
    }
    return false;
}

static void note_members(const struct job_message *job, struct product *product) {
    if (clients_texts_any(job, has_member_of_other_layout))
        product_remark(product, NOTE_PREFIX,
                       "a struct has a std::complex, a std::bitset or a narrow std::atomic, whose "
                       "size or alignment is not the host's; for data that the host shares, use "
                       "the cuda::std:: type on both sides");
}

static const struct implicit_macro {
    const char *name, *header;
} implicit_macros[] = {
#include "stand_ins/__implicit_macros.inc"
};

struct macro_search {
    const struct job_message *job;
    const struct implicit_macro *macro;
    bool is_defined;
    bool is_tested[COUNT_OF(implicit_macros)];
};

static void mark_tested(struct macro_search *search, struct span word) {
    for (size_t i = 0; i < COUNT_OF(implicit_macros); i++)
        search->is_tested[i] |= span_is(word, implicit_macros[i].name);
}

static void find_tested_macros(void *search, struct span path, struct span text, bool is_clients) {
    (void)path;
    bool is_condition = false, follows_hash = false;
    if (!is_clients || !span_contains(text, "#"))
        return;
    for (struct token token; (token = lexer_next(&text)).kind != TOKEN_END;) {
        if (span_is(token.text, "\n"))
            is_condition = false;
        else if (token.kind == TOKEN_WORD && is_condition)
            mark_tested(search, token.text);
        else if (token.kind == TOKEN_WORD && follows_hash)
            is_condition = span_is(token.text, "if") || span_is(token.text, "elif") ||
                           span_is(token.text, "ifdef") || span_is(token.text, "ifndef");
        if (token.kind != TOKEN_SPACE)
            follows_hash = span_is(token.text, "#");
    }
}

/* Whether `text` has the whole word `name` after `lead` and any blanks. */
static bool has_word_after(struct span text, const char *lead, const char *name) {
    while (span_skip_past(&text, lead)) {
        while (span_strip(&text, " ") || span_strip(&text, "\t")) {
        }
        if (span_strip(&text, name) && (text.size == 0 || !is_word_byte(text.data[0])))
            return true;
    }
    return false;
}

/* The header of the second tries has a definition of every one, which is off unless asked for. */
static void find_definition(void *owner, struct span path, struct span text, bool is_clients) {
    struct macro_search *search = owner;
    if (!search->is_defined && !span_contains(path, "__kcache_on_demand.h"))
        search->is_defined = has_word_after(clients_texts_in_full(path, text, is_clients), "define",
                                            search->macro->name);
}

static bool is_defined(struct macro_search *search, const struct product *product) {
    struct span options = buffer_span(&product->options);
    search->is_defined = has_word_after(options, "-D", search->macro->name) ||
                         has_word_after(options, "-D__KCACHE_NEEDS_", search->macro->name);
    clients_texts_visit_all(search->job, find_definition, search);
    return search->is_defined;
}

/* A second try supplies only what caused an error, and #if reads an unknown name as 0. */
static void note_implicit_macros(const struct job_message *job, struct product *product) {
    struct macro_search search = {.job = job};
    clients_texts_visit_all(job, find_tested_macros, &search);
    for (size_t i = 0; i < COUNT_OF(implicit_macros); i++) {
        search.macro = &implicit_macros[i];
        if (!search.is_tested[i] || is_defined(&search, product))
            continue;
        SCOPED_BUFFER(note);
        buffer_printf(&note,
                      "the source tests %s, which nvcc has with no include; for nvcc's branch, "
                      "add #include <%s>",
                      search.macro->name, search.macro->header);
        product_remark(product, NOTE_PREFIX, buffer_text(&note));
        return;
    }
}

void cautions_add(const struct job_message *job, struct product *product) {
    /* The first option has the arch for which the source was read, which -gencode can set apart. */
    struct job_message as_read = *job;
    struct span options = job->options, first;
    if (wire_list_next(&options, &first) && span_strip(&first, "-arch="))
        as_read.arch = first;
    if (as_read.arch.size > 0)
        note_features(&as_read, product);
    note_fast_integers(job, product);
    note_members(job, product);
    note_gcc_habits(job, product);
    note_implicit_macros(job, product);
    note_tuple_parameters(job, product);
}
