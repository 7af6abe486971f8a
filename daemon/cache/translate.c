#include "daemon/cache/translate.h"

#include <ctype.h>

#include "daemon/base/alloc.h"
#include "daemon/cache/option_rules.h"
#include "daemon/cache/options.h"
#include "proto/advice.h"
#include "proto/text.h"

struct translator {
    struct translation *out;
    struct buffer *notes, *problem;
    struct span words;          /* the list's rest */
    struct span word;           /* the option as it was typed */
    struct buffer system_paths; /* list; sought after every -I */
    bool has_rdc, has_lto;
};

static bool refuse(const struct translator *translator, const char *reason) {
    return option_refuse(translator->word, reason, translator->problem);
}

static void note(const struct translator *translator, const char *deed, struct span option,
                 const char *reason) {
    buffer_printf(translator->notes, NOTE_PREFIX "%s ", deed);
    text_append_line(translator->notes, option);
    buffer_printf(translator->notes, ": %s\n", reason);
}

static bool drop(const struct translator *translator, const char *reason) {
    note(translator, "dropped", translator->word, reason);
    return true;
}

static bool is_macro(const struct option_rule *rule) {
    return rule && span_is(span_text(rule->text), "-D");
}

/* nvcc preprocesses device code with the host compiler, so these would reach it. */
static bool changes_preprocessing(struct span host_options) {
    for (host_options = span_trim(host_options, "\"' "); host_options.size > 0;
         host_options = span_skip(host_options, 1)) {
        if (span_strip(&host_options, "-D") || span_strip(&host_options, "-U") ||
            span_strip(&host_options, "-I") || span_strip(&host_options, "-include") ||
            span_strip(&host_options, "-isystem"))
            return true;
        while (host_options.size > 1 && !strchr(", ", host_options.data[0]))
            host_options = span_skip(host_options, 1);
    }
    return false;
}

static bool add(struct buffer *list, const char *spelling, struct span value) {
    SCOPED_BUFFER(option);
    buffer_append_text(&option, spelling);
    buffer_append(&option, value);
    wire_list_add(list, must_span(&option));
    return true;
}

/* No shell has taken them off, and NVRTC would make them part of the value. */
static struct span unquoted(struct span text) {
    bool is_quoted = text.size >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                     text.data[text.size - 1] == text.data[0];
    return is_quoted ? span_of(text.data + 1, text.size - 2) : text;
}

static bool add_path(struct buffer *list, const char *spelling, struct span path) {
    path = unquoted(path);
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    return add(list, spelling, path);
}

/* NVRTC wants one option of ptxas's at a time: "-v,-O2" and "-v --opt-level 2" are two. */
static bool add_ptxas_options(struct translator *translator, const char *spelling,
                              struct span text) {
    SCOPED_BUFFER(piece);
    text = span_trim(unquoted(text), ", ");
    for (size_t i = 0; i <= text.size; i++) {
        bool is_gap = i < text.size && (text.data[i] == ',' || text.data[i] == ' ');
        if (is_gap && text.data[i + 1] == ' ')
            continue;
        if (i < text.size && !(is_gap && text.data[i + 1] == '-')) {
            buffer_append(&piece, span_of(text.data[i] == ' ' ? "=" : text.data + i, 1));
            continue;
        }
        struct span rest = buffer_span(&piece), name = span_cut(&rest, '=');
        name = span_cut(&name, ',');
        if (span_is(name, "-o") || span_is(name, "--output-file"))
            return refuse(translator, WRITES_FILES);
        add(&translator->out->options, spelling,
            span_is(name, "--verbose") ? span_text("-v") : buffer_span(&piece));
        piece.size = 0;
    }
    return true;
}

void arch_translate(struct span arch, struct buffer *out) {
    struct span number = arch = unquoted(span_trim(arch, " "));
    if (span_is(arch, "native"))
        return;
    if (!span_strip(&number, "sm_") && !span_strip(&number, "SM_"))
        span_strip(&number, "sm");
    if (number.size == 0 || !isdigit((unsigned char)number.data[0])) {
        buffer_append(out, arch);
        return;
    }
    buffer_append_text(out, "sm_");
    text_append_replacing(out, number, span_text("."), span_text(""));
}

static struct span arch_number(struct span arch) {
    span_cut(&arch, '_');
    return arch;
}

/* nvcc names one target twice, as compute_90 and sm_90. The cubin comes with its PTX here. */
static bool set_arch(struct translator *translator, struct span value) {
    struct buffer *known = &translator->out->arch;
    SCOPED_BUFFER(arch);
    arch_translate(value, &arch);
    if (span_starts_with(buffer_span(known), span_text("compute_")) &&
        span_contains(translator->word, "-code") &&
        span_starts_with(buffer_span(&arch), span_text("sm_")))
        known->size = 0;
    if (span_is(value, "all") || span_is(value, "all-major") ||
        (known->size > 0 && arch.size > 0 &&
         !span_equal(arch_number(buffer_span(known)), arch_number(buffer_span(&arch)))))
        return refuse(translator, "one compile has one arch; make a request for each");
    if (known->size == 0 || span_starts_with(buffer_span(&arch), span_text("sm_"))) {
        known->size = 0;
        buffer_append(known, buffer_span(&arch));
    }
    return true;
}

/* "arch=compute_80,code=[sm_86,compute_80]": what comes after "code=" decides. */
static bool set_arch_from_gencode(struct translator *translator, struct span value) {
    if (!span_skip_past(&value, "code="))
        return refuse(translator, "it must read arch=compute_NN,code=sm_NN; --arch is simpler");
    bool names_cubin = span_contains(value, "sm_");
    while (value.size > 0) {
        struct span code = span_trim(span_cut(&value, ','), "[]\"'\\ ");
        if (span_strip(&code, "lto_"))
            translator->has_lto = true;
        if (!(names_cubin && span_contains(code, "compute_")) && !set_arch(translator, code))
            return false;
    }
    return true;
}

static bool use_library(const struct translator *translator, struct span name) {
    if (span_is(name, "cudadevrt"))
        return drop(translator, "the device runtime is linked by itself, when it is needed");
    if (span_starts_with(name, span_text("cublas")))
        return refuse(translator, CUBLAS_ADVICE);
    for (struct span host = span_text("cuda cudart cudart_static curand m c dl rt pthread stdc++");
         host.size > 0;) {
        if (span_equal(name, span_cut(&host, ' ')))
            return drop(translator, FOR_THE_HOST);
    }
    return refuse(translator,
                  "libraries are not sought by name; give the archive's path to --link");
}

static bool read_boolean(struct span text, bool *value) {
    *value = span_is(text, "true") || span_is(text, "1") || span_is(text, "on");
    return *value || span_is(text, "false") || span_is(text, "0") || span_is(text, "off");
}

static bool apply(struct translator *translator, const struct option_rule *rule,
                  struct span value) {
    struct buffer *options = &translator->out->options;
    switch (rule->action) {
    case ACTION_KEEP:
        if (strcmp(rule->text, "--std=") == 0 && span_strip(&value, "gnu++"))
            return add(options, "--std=c++", value);
        if (strcmp(rule->text, "--dopt=on") == 0)
            return span_is(value, "false") ? drop(translator, "that is the default")
                                           : add(options, rule->text, span_text(""));
        return add(options, rule->text, value);
    case ACTION_TILE:
    case ACTION_WERROR:
        return add(options, rule->text, value);
    case ACTION_PATH:
        return add_path(options, rule->text, value);
    case ACTION_SYSTEM_PATH:
        return add_path(&translator->system_paths, rule->text, value);
    case ACTION_PTXAS:
        return add_ptxas_options(translator, rule->text, value);
    case ACTION_ARCH:
        return set_arch(translator, value);
    case ACTION_GENCODE:
        return set_arch_from_gencode(translator, value);
    case ACTION_RDC:
        translator->has_rdc = !span_is(value, "false");
        return true;
    case ACTION_LTO:
        translator->has_lto = true;
        return true;
    case ACTION_LINK:
        translator->out->asks_for_link = true;
        return true;
    case ACTION_LIBRARY:
        return use_library(translator, value);
    case ACTION_DROP:
        if (span_contains(span_text(rule->names), "Xcompiler") && changes_preprocessing(value))
            return refuse(translator,
                          "its -D, -U or -I would reach device code; give that directly");
        return drop(translator, rule->text);
    case ACTION_REFUSE:
        break;
    }
    return refuse(translator, rule->text);
}

static bool take_boolean(struct translator *translator, struct span *value) {
    struct span after = translator->words, next;
    bool is_on = true, next_is_on = true;
    if (value->size > 0 && !read_boolean(*value, &is_on))
        return refuse(translator, "it takes true or false");
    if (value->size == 0 && wire_list_next(&after, &next) && read_boolean(next, &next_is_on)) {
        translator->words = after;
        is_on = next_is_on;
    }
    *value = span_text(is_on ? "true" : "false");
    return true;
}

/* After a macro's value or an option of ptxas's, "-x" or "-lanes" may be more of the same. */
static bool starts_option(struct span text, const struct option_rule *earlier) {
    struct span rest;
    const struct option_rule *rule = option_rule_for(text, &rest);
    bool is_ptxas = earlier && earlier->action == ACTION_PTXAS;
    if (!rule || !(is_ptxas || is_macro(earlier)))
        return rule != NULL;
    size_t name_size = text.size - rest.size;
    if (is_ptxas)
        return rule->action != ACTION_DROP && rule->action != ACTION_REFUSE &&
               rule->action != ACTION_LIBRARY && (name_size > 2 || rule->shape == SHAPE_JOINED);
    return name_size > 2 || strchr("DUIG", text.data[1]);
}

/* Tracks quotes and parentheses. True if `byte` stands outside them all. */
static bool is_outside(char byte, char *quote, int *depth) {
    if (byte == '"' || byte == '\'')
        *quote = (char)(*quote == byte ? 0 : *quote ? *quote : byte);
    else if (!*quote)
        *depth += (byte == '(') - (byte == ')');
    return !*quote && *depth <= 0;
}

/* People also put a whole command line in one string. Cuts before the next option in it. */
static struct span cut_first_option(struct translator *translator, struct span *text) {
    struct span rest;
    const struct option_rule *rule = option_rule_for(*text, &rest);
    bool needs_value = rule && (rule->shape == SHAPE_VALUE || rule->shape == SHAPE_JOINED) &&
                       rule->action != ACTION_WERROR;
    size_t end = needs_value ? text->size - span_trim(rest, "= ").size : 0;
    char quote = 0;
    for (int depth = 0; end < text->size; end++) {
        if (is_outside(text->data[end], &quote, &depth) && text->data[end] == ' ' &&
            text->data[end - 1] != '=' && starts_option(span_skip(*text, end + 1), rule))
            break;
    }
    struct span first = span_trim(span_of(text->data, end), " ");
    *text = span_trim(span_skip(*text, end), " ");
    if (is_macro(rule) && text->size > 0 && span_contains(first, "="))
        note(translator, "ended the macro", first,
             "an option follows it; put a value that has spaces in parentheses");
    return first;
}

/* nvcc splits these at commas. NVRTC does not, and programs written for it count on that. */
static void note_list(const struct translator *translator, struct span value) {
    char quote = 0;
    int depth = 0;
    for (size_t i = 0; i + 1 < value.size; i++) {
        if (is_outside(value.data[i], &quote, &depth) && value.data[i] == ',' &&
            (isalpha((unsigned char)value.data[i + 1]) || strchr("_/.", value.data[i + 1]))) {
            note(translator, "kept the commas of", translator->word,
                 "unlike for nvcc, each item of a list needs its own option");
            return;
        }
    }
}

static bool is_at_last_word_of_option(const struct translator *translator) {
    struct span rest = translator->words, next;
    return !wire_list_next(&rest, &next) ||
           span_starts_with(span_trim(next, BLANKS), span_text("-"));
}

static bool translate_option(struct translator *translator, struct span option) {
    struct span value;
    const struct option_rule *rule = option_rule_for(option, &value);
    translator->word = option;
    if (!rule)
        return add(&translator->out->options, "", option);
    span_strip(&value, "=");
    value = span_trim(value, BLANKS);
    if (rule->shape == SHAPE_BOOLEAN && !take_boolean(translator, &value))
        return false;
    /* nvcc and NVRTC want a list of kinds after it, but GCC and Clang have taught people otherwise.
     */
    if (rule->action == ACTION_WERROR && value.size == 0 && is_at_last_word_of_option(translator))
        value = span_text("all-warnings");
    if (rule->shape == SHAPE_FLAG && value.size > 0 && rule->action != ACTION_DROP)
        return refuse(translator, "it takes no value");
    if ((rule->shape == SHAPE_VALUE || rule->shape == SHAPE_JOINED) && value.size == 0 &&
        (!wire_list_next(&translator->words, &value) || value.size == 0))
        return refuse(translator, "it lacks its value");
    if (is_macro(rule) || rule->action == ACTION_PATH)
        note_list(translator, value);
    return apply(translator, rule, span_trim(value, BLANKS));
}

bool options_translate(struct span options, struct translation *translation, struct buffer *notes,
                       struct buffer *problem) {
    struct translator translator = {
        .out = translation, .notes = notes, .problem = problem, .words = options};
    bool is_whole = true;
    for (struct span word; is_whole && wire_list_next(&translator.words, &word);) {
        word = span_trim(unquoted(span_trim(word, BLANKS)), BLANKS);
        while (is_whole && word.size > 0)
            is_whole = translate_option(&translator, cut_first_option(&translator, &word));
    }
    buffer_append(&translation->options, must_span(&translator.system_paths));
    buffer_free(&translator.system_paths);
    translation->is_relocatable = translator.has_lto || translator.has_rdc;
    if (translation->is_relocatable)
        add(&translation->options, translator.has_lto ? "-dlto" : "-rdc=true", span_text(""));
    return is_whole;
}

void translation_free(struct translation *translation) {
    buffer_free(&translation->options);
    buffer_free(&translation->arch);
}
