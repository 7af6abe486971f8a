#include "daemon/compiler/diagnostics/warnings.h"

#include <stdlib.h>

#include "daemon/base/lexer.h"
#include "daemon/compiler/files/job_texts.h"
#include "daemon/compiler/job/text_set.h"
#include "proto/cuda/diagnostics.h"
#include "proto/cuda/kernel_names.h"

enum { FIRST_SPECIFIC_ARCH = 90, FIRST_FAMILY_ARCH = 100 };

/* `arch` has no suffix. Returns false if the client's texts test none of `macros`. */
static bool note_other_branch(const struct job_message *job, const char *macros, struct span arch,
                              char suffix, struct job_output *output) {
    struct span macro = job_texts_find_word(job, macros);
    if (macro.size > 0)
        job_output_log(
            output,
            NOTE_PREFIX
            "the source tests %.*s, which is off for %s; --arch %.*s%c takes the other branch",
            SPAN_FORMAT(macro), job->arch.data, SPAN_FORMAT(arch), suffix);
    return macro.size > 0;
}

/* Code for sm_90a often has a fallback that only traps, and a compile for sm_90 gets the
 * fallback. */
static void note_features(const struct job_message *job, struct job_output *output) {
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
    if (note_other_branch(job, buffer_text(&macros), arch, 'a', output) || *suffix == 'f')
        return;
    macros.size = 0;
    buffer_printf(&macros, "__CUDA_ARCH_FAMILY_SPECIFIC__|NV_HAS_FEATURE_SM_%luf",
                  number / 10 * 10);
    note_other_branch(job, buffer_text(&macros), arch, number < FIRST_FAMILY_ARCH ? 'a' : 'f',
                      output);
}

/* A struct with a member such as int_fast16_t has another layout here than in host code. */
static void note_fast_integers(const struct job_message *job, struct job_output *output) {
    if (!span_contains(buffer_span(&output->headers), "/stand_ins/stdint.h"))
        return;
    struct span type =
        job_texts_find_word(job, "int_fast16_t|uint_fast16_t|int_fast32_t|uint_fast32_t");
    if (type.size > 0)
        job_output_log(
            output,
            NOTE_PREFIX
            "%.*s has just the width in its name here, but 64 bits under nvcc and on the "
            "host; for data that the host shares, use a type of exact width",
            SPAN_FORMAT(type));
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

/* These GCC extensions compile under both nvcc and NVRTC, but mean something else under NVRTC. */
static void note_gcc_extensions(const struct job_message *job, struct job_output *output) {
    if (job_texts_any(job, has_ignored_layout))
        job_output_log(output, WARNING_PREFIX
                       "NVRTC ignores an alignment or packing after a struct's closing brace, and "
                       "gnu::packed, so that struct is not laid out as under nvcc; write "
                       "struct __align__(N) or struct __attribute__((packed))");
    if (!span_contains(job->options, "-D__BYTE_ORDER__") &&
        job_texts_find_word(job, "__BYTE_ORDER__").size > 0)
        job_output_log(output, NOTE_PREFIX
                       "the source tests __BYTE_ORDER__, which NVRTC does not define; for nvcc's "
                       "branch, give -D__BYTE_ORDER__=1234 -D__ORDER_LITTLE_ENDIAN__=1234");
}

static void note_tuple_parameters(const struct job_message *job, struct job_output *output) {
    struct span kernels = buffer_span(&output->symbols.kernels);
    if (span_contains(kernels, "cuda::std::") && span_contains(kernels, "::tuple<") &&
        job_texts_find_word(job, "cuda").size == 0)
        job_output_log(output, NOTE_PREFIX
                       "a kernel takes a std::tuple, which is libcu++'s here; the host's has its "
                       "members in the opposite order, so pass a struct or a cuda::std::tuple");
}

/* Whether a type's name is followed by template arguments and a name, but no parameter list. */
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

/* `text` follows a "std". Atomics of four and eight bytes have the same layout as on the host. */
static bool has_other_layout(struct span text) {
    struct span arguments, type = span_strip(&text, "::") ? next_code(&text) : span_text("");
    if (span_is(type, "atomic"))
        return declares_variable(text, &arguments) && !span_contains(arguments, "*") &&
               contains_any(arguments, "bool|char|short|int8_t|int16_t");
    return (span_is(type, "complex") || span_is(type, "bitset")) &&
           declares_variable(text, &arguments);
}

/* The context of a token of C++, as far as brackets and keywords tell. */
struct place {
    uint64_t in_struct; /* a bit for each open brace, the innermost lowest */
    size_t parentheses;
    bool is_struct_head, takes_no_room;
};

static void advance(struct place *place, struct span word) {
    if (span_is(word, "struct") || span_is(word, "class"))
        place->is_struct_head = place->parentheses == 0;
    else if (span_is(word, "__device__") || span_is(word, "__global__") || span_is(word, "void"))
        place->is_struct_head = false; /* "class" began a template parameter of a function */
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

static void note_members(const struct job_message *job, struct job_output *output) {
    if (job_texts_any(job, has_member_of_other_layout))
        job_output_log(output, NOTE_PREFIX
                       "a struct has a std::complex, a std::bitset or a narrow std::atomic, whose "
                       "size or alignment is not the host's; for data that the host shares, use "
                       "the cuda::std:: type on both sides");
}

/* The macros that nvcc defines with no #include, and NVRTC does not. */
static const struct implicit_macro {
    const char *name, *header;
} implicit_macros[] = {
#include "implicit_macros.inc"
};

/* Sets the flag in `is_tested` for each of implicit_macros that a condition in `text` names. */
static void find_tested_macros(struct span text, bool *is_tested) {
    bool is_condition = false, follows_hash = false;
    if (!span_contains(text, "#"))
        return;
    for (struct token token; (token = lexer_next(&text)).kind != TOKEN_END;) {
        if (span_is(token.text, "\n")) {
            is_condition = false;
        } else if (token.kind == TOKEN_WORD && is_condition) {
            for (size_t i = 0; i < COUNT_OF(implicit_macros); i++)
                is_tested[i] |= span_is(token.text, implicit_macros[i].name);
        } else if (token.kind == TOKEN_WORD && follows_hash) {
            is_condition = equals_any(token.text, "if|elif|ifdef|ifndef");
        }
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

static bool is_defined(const struct job_message *job, struct span options, const char *macro) {
    if (has_word_after(options, "-D", macro) || has_word_after(options, "-D__KCACHE_NEEDS_", macro))
        return true;
    for (struct job_text text = {0}; job_texts_next(job, &text);) {
        /* The on-demand header defines every macro, but only under the option tested above. */
        if (!span_contains(text.path, "__kcache_on_demand.h") &&
            has_word_after(job_texts_contents(&text), "define", macro))
            return true;
    }
    return false;
}

/* A retry supplies only names that caused an error, and #if silently reads an unknown name as 0. */
static void note_implicit_macros(const struct job_message *job, struct job_output *output) {
    bool is_tested[COUNT_OF(implicit_macros)] = {0};
    for (struct job_text text = {0}; job_texts_next_of_client(job, &text);)
        find_tested_macros(text.contents, is_tested);
    for (size_t i = 0; i < COUNT_OF(implicit_macros); i++) {
        const struct implicit_macro *macro = &implicit_macros[i];
        if (is_tested[i] && !is_defined(job, buffer_span(&output->options), macro->name)) {
            job_output_log(
                output,
                NOTE_PREFIX
                "the source tests %s, which nvcc has with no include; for nvcc's branch, "
                "add #include <%s>",
                macro->name, macro->header);
            return;
        }
    }
}

void warnings_about_source(const struct job_message *job, struct job_output *output) {
    /* The first option has the arch that the preprocessor saw, which -gencode can make differ. */
    struct job_message as_read = *job;
    struct span options = job->options, first;
    if (wire_list_next(&options, &first) && span_strip(&first, "-arch="))
        as_read.arch = first;
    if (as_read.arch.size > 0)
        note_features(&as_read, output);
    note_fast_integers(job, output);
    note_members(job, output);
    note_gcc_extensions(job, output);
    note_implicit_macros(job, output);
    note_tuple_parameters(job, output);
}

void warnings_about_kernels(struct job_output *output, bool is_for_linking) {
    struct module_body body = job_output_body(output);
    if (body.tile_ir.size > 0 && body.cubin.size + body.ptx.size > 0)
        job_output_log(output, NOTE_PREFIX
                       "tile kernels are in the Tile IR alone, and not in the cubin or the PTX; "
                       "--emit tileir writes it");
    if (body.kernels.size + body.tile_ir.size > 0 || is_for_linking)
        return;
    SCOPED_BUFFER(reason);
    struct non_kernel_record non_kernel = names_find_non_kernel(&body, span_text(""));
    if (non_kernel.absence)
        names_explain_non_kernel(&body, &non_kernel, &reason);
    else
        buffer_append_text(&reason, "the source defines no __global__ function");
    job_output_log(output, WARNING_PREFIX "the module has no kernel: %s", buffer_text(&reason));
}
