#include "daemon/request/translate.h"

#include <ctype.h>

#include "daemon/request/arch.h"
#include "daemon/request/host_options.h"
#include "daemon/request/option_rules.h"
#include "daemon/request/options.h"
#include "proto/cuda/diagnostics.h"
#include "proto/list_index.h"
#include "proto/words.h"
#include "util/alloc.h"
#include "util/path.h"

/* The state of one translation. A handler that takes it returns false if it refuses the option. */
struct translator {
    struct translation *out;
    struct buffer *notes, *problem;
    struct span words;          /* the words that have not been read yet */
    struct span word;           /* the current option, as it was typed */
    struct buffer options;      /* list */
    struct buffer system_paths; /* list; sought after every -I */
    struct buffer host_words;   /* list */
    struct buffer registers;    /* the last -maxrregcount's value */
    struct host_options host;
    struct targets targets;
    bool has_rdc, has_lto, forwards_unknown;
};

static void translator_free(struct translator *translator) {
    buffer_free(&translator->options);
    buffer_free(&translator->system_paths);
    buffer_free(&translator->host_words);
    buffer_free(&translator->registers);
    buffer_free(&translator->host.first);
    buffer_free(&translator->host.system_paths);
    buffer_free(&translator->host.last_paths);
    targets_free(&translator->targets);
}

static bool refuse(const struct translator *translator, const char *reason) {
    return option_refuse(translator->word, reason, translator->problem);
}

static bool refuse_if(const struct translator *translator, const char *reason) {
    return !reason || refuse(translator, reason);
}

static bool drop(const struct translator *translator, const char *reason) {
    option_note(translator->notes, "dropped", translator->word, reason);
    return true;
}

static bool defines_macro(const struct option_rule *rule) {
    return rule && rule->action == ACTION_MACRO && strcmp(rule->text, "-D") == 0;
}

static bool is_among(struct span word, const char *words) {
    for (struct span rest = span_text(words); rest.size > 0;) {
        if (span_equal(word, span_cut(&rest, ' ')))
            return true;
    }
    return false;
}

static bool add(struct translator *translator, const char *spelling, struct span value) {
    option_add(&translator->options, spelling, value);
    return true;
}

static bool add_each(struct translator *translator, const char *options) {
    for (struct span rest = span_text(options); rest.size > 0;)
        wire_list_add(&translator->options, span_cut(&rest, ' '));
    return true;
}

/* No shell has removed the quotes, and NVRTC would make them part of the value. */
static struct span unquoted(struct span text) {
    bool is_quoted = text.size >= 2 && (text.data[0] == '"' || text.data[0] == '\'') &&
                     text.data[text.size - 1] == text.data[0];
    return is_quoted ? span_of(text.data + 1, text.size - 2) : text;
}

/* Call it for each byte in turn. True if `byte` stands outside all quotes and parentheses. */
static bool is_outside(char byte, char *quote, int *depth) {
    if (byte == '"' || byte == '\'')
        *quote = (char)(*quote == byte ? 0 : *quote ? *quote : byte);
    else if (!*quote)
        *depth += (byte == '(') - (byte == ')');
    return !*quote && *depth <= 0;
}

/* Takes the first item off `list`. An item ends at a comma outside quotes and parentheses. */
static struct span cut_item(struct span *list) {
    char quote = 0;
    size_t end = 0;
    for (int depth = 0; end < list->size; end++) {
        if (list->data[end] == '\\' && end + 1 < list->size)
            end++;
        else if (is_outside(list->data[end], &quote, &depth) && list->data[end] == ',')
            break;
    }
    struct span item = span_of(list->data, end);
    *list = span_skip(*list, end + (end < list->size));
    return item;
}

/* nvcc splits macros and paths at commas. NVRTC does not, and programs written for NVRTC rely on
 * that. So we keep the commas, and add a note if the value looks like a list. */
static void note_list(const struct translator *translator, struct span value) {
    for (cut_item(&value); value.size > 0; cut_item(&value)) {
        if (isalpha((unsigned char)value.data[0]) || strchr("_/.", value.data[0])) {
            option_note(translator->notes, "kept the commas of", translator->word,
                        "nvcc would read a list there, but here each item needs its own option");
            return;
        }
    }
}

static bool is_definition(struct span item) {
    size_t size = 0;
    while (size < item.size && (isalnum((unsigned char)item.data[size]) || item.data[size] == '_'))
        size++;
    item = span_skip(item, size);
    return size > 0 && span_strip(&item, "=") && !span_contains(item, "=");
}

/* "A,B=2" and "A=1,B=2" must be lists, whereas "T=int,float" is valid as one macro. */
static bool is_list_of_macros(struct span value) {
    struct span first = cut_item(&value);
    bool is_list = is_definition(first);
    while (is_list && value.size > 0)
        is_list = is_definition(cut_item(&value));
    return is_list || !span_contains(first, "=");
}

/* nvcc reads \, and \" as a plain comma and quote. Inside a C literal, the backslash stays. */
static bool add_macro(struct translator *translator, const char *spelling, struct span macro) {
    SCOPED_BUFFER(plain);
    char quote = 0;
    int depth = 0;
    for (size_t i = 0; i < macro.size; i++) {
        bool is_escape = macro.data[i] == '\\' && i + 1 < macro.size;
        if (!is_escape)
            is_outside(macro.data[i], &quote, &depth);
        else if (quote || !strchr(",\"", macro.data[i + 1]))
            buffer_append_text(&plain, "\\");
        i += is_escape;
        buffer_append(&plain, span_of(macro.data + i, 1));
    }
    return add(translator, spelling, must_span(&plain));
}

static bool add_macros(struct translator *translator, const char *spelling, struct span value) {
    if (!is_list_of_macros(value) || value.size == 0 || value.data[value.size - 1] == ',') {
        note_list(translator, value);
        return add_macro(translator, spelling, value);
    }
    while (value.size > 0)
        add_macro(translator, spelling, cut_item(&value));
    return true;
}

static bool add_warning_kinds(struct translator *translator, const char *spelling,
                              struct span kinds) {
    for (kinds = unquoted(kinds); kinds.size > 0;) {
        struct span kind = span_cut(&kinds, ',');
        const char *options = option_for_warning_kind(kind);
        if (options)
            add_each(translator, options);
        else if (span_is(kind, "conversion")) /* not every NVRTC has this warning */
            add(translator, spelling, kind);
        else
            option_note(translator->notes, "dropped the kind of warning", kind, FOR_THE_HOST);
    }
    return true;
}

static bool use_nvlink_options(const struct translator *translator, struct span text) {
    SCOPED_BUFFER(words);
    host_options_split(text, &words);
    wire_for_each (word, must_span(&words)) {
        if (!is_among(span_trim(word, "-"), "v verbose w disable-warnings Werror warning-as-error "
                                            "suppress-stack-size-warning suppress-arch-warning"))
            return refuse(translator, "kcache links with nvJitLink, which has other options; give "
                                      "-maxrregcount or -Xptxas directly");
    }
    return drop(translator, "it only concerns nvlink's messages");
}

/* Handles an option that is meant for the host compiler, but came without -Xcompiler. */
static bool use_host_option(struct translator *translator) {
    bool lacks_value = false;
    struct span value;
    if (!host_option_preprocesses(translator->word, &lacks_value))
        return drop(translator, FOR_THE_HOST);
    wire_list_add(&translator->host_words, translator->word);
    if (lacks_value && wire_list_next(&translator->words, &value))
        wire_list_add(&translator->host_words, value);
    return true;
}

/* NVRTC takes one ptxas option at a time. "-v,-O2" and "-v --opt-level 2" each hold two. */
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
        add(translator, spelling,
            span_is(name, "--verbose") ? span_text("-v") : buffer_span(&piece));
        piece.size = 0;
    }
    return true;
}

static bool use_library(const struct translator *translator, struct span name) {
    if (span_is(name, "cudadevrt"))
        return drop(translator, "kcache links the device runtime whenever it is needed");
    if (span_starts_with(name, span_text("cublas")))
        return refuse(translator, CUBLAS_ADVICE);
    if (is_among(name, "cuda cudart cudart_static curand m c dl rt pthread stdc++"))
        return drop(translator, FOR_THE_HOST);
    return refuse(translator,
                  "libraries are not sought by name; give the archive's path to --link");
}

static bool read_boolean(struct span text, bool *value) {
    *value = span_is(text, "true") || span_is(text, "1") || span_is(text, "on");
    return *value || span_is(text, "false") || span_is(text, "0") || span_is(text, "off");
}

static bool apply(struct translator *translator, const struct option_rule *rule,
                  struct span value) {
    switch (rule->action) {
    case ACTION_KEEP:
    case ACTION_TILE:
        if (strcmp(rule->text, "--dopt=on") == 0)
            return span_is(value, "false") ? drop(translator, "that is the default")
                                           : add_each(translator, rule->text);
        return rule->shape == SHAPE_FLAG ? add_each(translator, rule->text)
                                         : add(translator, rule->text, value);
    case ACTION_MACRO:
        return add_macros(translator, rule->text, value);
    case ACTION_DIALECT:
        option_add_dialect(&translator->options, value);
        return true;
    case ACTION_REGISTERS:
        translator->registers.size = 0;
        buffer_append(&translator->registers, value);
        return true;
    case ACTION_STREAM:
        return span_is(value, "per-thread") ? add_each(translator, rule->text)
                                            : drop(translator, "that is the default");
    case ACTION_WERROR:
        return add_warning_kinds(translator, rule->text, value);
    case ACTION_PATH:
        note_list(translator, value);
        value = unquoted(value);
        while (value.size > 1 && value.data[value.size - 1] == '/')
            value.size--;
        return add(translator, rule->text, value);
    case ACTION_FOLDER:
    case ACTION_SYSTEM_FOLDER:
        note_list(translator, value);
        option_add_folder(rule->action == ACTION_FOLDER ? &translator->options
                                                        : &translator->system_paths,
                          unquoted(value));
        return true;
    case ACTION_PTXAS:
        return add_ptxas_options(translator, rule->text, value);
    case ACTION_NVLINK:
        return use_nvlink_options(translator, value);
    case ACTION_HOST:
        return host_options_split(value, &translator->host_words) ||
               refuse(translator, "it has a quote that is not closed");
    case ACTION_MAYBE_HOST:
        return use_host_option(translator);
    case ACTION_FORWARD_HOST:
        return true; /* options_translate looks for it beforehand */
    case ACTION_ARCH:
        return refuse_if(translator, targets_add_arch(&translator->targets, value));
    case ACTION_CODE:
        return refuse_if(translator, targets_add_code(&translator->targets, value));
    case ACTION_GENCODE:
        return refuse_if(translator, targets_add_gencode(&translator->targets, value));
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
        return drop(translator, rule->text);
    case ACTION_REFUSE:
        break;
    }
    return refuse(translator, rule->text);
}

/* Returns the next word without taking it. Its data is NULL if no word is left. */
static struct span peek_word(const struct translator *translator) {
    return list_item_at(translator->words, NULL, 0);
}

static bool take_boolean(struct translator *translator, struct span *value) {
    bool is_on = true;
    if (value->size == 0 && read_boolean(peek_word(translator), &(bool){false}))
        wire_list_next(&translator->words, value);
    if (value->size > 0 && !read_boolean(*value, &is_on))
        return refuse(translator, "it takes true or false");
    *value = span_text(is_on ? "true" : "false");
    return true;
}

/* Whether `text` begins a new option within a word. After a macro's value or a ptxas option, text
 * such as "-x" or "-lanes" may be part of that value, so fewer names count there. */
static bool starts_option(struct span text, const struct option_rule *earlier) {
    struct span rest;
    const struct option_rule *rule = option_rule_for(text, &rest);
    bool is_ptxas = earlier && earlier->action == ACTION_PTXAS;
    if (!rule || !(is_ptxas || defines_macro(earlier)))
        return rule != NULL;
    size_t name_size = text.size - rest.size;
    if (is_ptxas)
        return rule->action != ACTION_DROP && rule->action != ACTION_REFUSE &&
               rule->action != ACTION_LIBRARY && rule->action != ACTION_MAYBE_HOST &&
               (name_size > 2 || rule->shape == SHAPE_JOINED);
    return name_size > 2 || strchr("DUIGO", text.data[1]);
}

/* A word may hold a whole command line. This takes the first option off it. */
static struct span cut_first_option(struct translator *translator, struct span *text) {
    struct span rest;
    const struct option_rule *rule = option_rule_for(*text, &rest);
    bool needs_value = rule && option_needs_value(rule) && rule->action != ACTION_WERROR;
    size_t end = needs_value ? text->size - span_trim(rest, "= ").size : 0;
    char quote = 0;
    for (int depth = 0; end < text->size; end++) {
        if (is_outside(text->data[end], &quote, &depth) && text->data[end] == ' ' &&
            text->data[end - 1] != '=' && starts_option(span_skip(*text, end + 1), rule))
            break;
    }
    struct span first = span_trim(span_of(text->data, end), " ");
    *text = span_trim(span_skip(*text, end), " ");
    if (defines_macro(rule) && text->size > 0 && span_contains(first, "="))
        option_note(translator->notes, "ended the macro", first,
                    "an option follows it; put a value that has spaces in parentheses");
    return first;
}

static bool translate_unknown(struct translator *translator) {
    struct span option = translator->word;
    /* An option with two dashes is more likely a newer NVRTC's than the host compiler's. */
    bool is_forwarded = translator->forwards_unknown && span_starts_with(option, span_text("-")) &&
                        !span_starts_with(option, span_text("--"));
    return is_forwarded ? use_host_option(translator) : add(translator, "", option);
}

static bool translate_option(struct translator *translator, struct span option) {
    struct span value;
    const struct option_rule *rule = option_rule_for(option, &value);
    translator->word = option;
    if (!rule)
        return translate_unknown(translator);
    span_strip(&value, "=");
    value = span_trim(value, BLANKS);
    if (rule->shape == SHAPE_BOOLEAN && !take_boolean(translator, &value))
        return false;
    struct span next = peek_word(translator);
    if (rule->shape == SHAPE_NUMBER && value.size == 0 && next.size > 0 &&
        isdigit((unsigned char)next.data[0]))
        wire_list_next(&translator->words, &next);
    /* nvcc and NVRTC require kinds after -Werror, but people also use it alone, as for GCC. */
    if (rule->action == ACTION_WERROR && value.size == 0 &&
        (!next.data || span_starts_with(span_trim(next, BLANKS), span_text("-"))))
        value = span_text("all-warnings");
    if (rule->shape == SHAPE_FLAG && value.size > 0 && rule->action != ACTION_DROP)
        return refuse(translator, "it takes no value");
    if (option_needs_value(rule) && value.size == 0 &&
        (!wire_list_next(&translator->words, &value) || value.size == 0))
        return refuse(translator, "it lacks its value");
    return apply(translator, rule, span_trim(value, BLANKS));
}

static bool is_host_compilers_folder(struct span option) {
    return span_is(option, "-I/usr/include") || span_is(option, "-I/usr/local/include");
}

/* Follows the host compiler: a folder named by both -I and -isystem counts as -isystem, and that
 * compiler's own folders are searched last, wherever they are named. */
static void sort_folders(struct translation *out, struct span options, struct span system_paths) {
    struct list_index *index = list_index_of_strings(system_paths);
    wire_for_each (option, options) {
        if (!list_has_string(system_paths, index, option))
            wire_list_add(is_host_compilers_folder(option) ? &out->last_paths : &out->options,
                          option);
    }
    wire_for_each (option, system_paths)
        wire_list_add(is_host_compilers_folder(option) ? &out->last_paths : &out->system_paths,
                      option);
    list_index_free(index);
}

/* Puts the options in the order in which nvcc's preprocessor gets them. */
static bool join_lists(struct translator *translator) {
    struct host_options *host = &translator->host;
    if (!host_options_read(must_span(&translator->host_words), host, translator->notes,
                           translator->problem))
        return false;
    buffer_append(&host->first, must_span(&translator->options));
    buffer_append(&host->system_paths, must_span(&translator->system_paths));
    sort_folders(translator->out, must_span(&host->first), must_span(&host->system_paths));
    buffer_append(&translator->out->last_paths, must_span(&host->last_paths));
    return true;
}

/* For nvcc, 0 means no limit. NVRTC would read it as the lowest limit possible. */
static void add_register_limit(struct translator *translator) {
    struct span limit = must_span(&translator->registers);
    if (span_trim(limit, "0").size > 0)
        add(translator, "--maxrregcount=", limit);
}

bool options_translate(struct span options, struct translation *translation, struct buffer *notes,
                       struct buffer *problem) {
    CLEANUP(translator_free)
    struct translator translator = {
        .out = translation,
        .notes = notes,
        .problem = problem,
        .words = options,
        .forwards_unknown = span_contains(options, "-forward-unknown-to-host-compiler") ||
                            span_contains(options, "-forward-unknown-opts")};
    for (struct span word; wire_list_next(&translator.words, &word);) {
        word = span_trim(unquoted(span_trim(word, BLANKS)), BLANKS);
        while (word.size > 0) {
            if (!translate_option(&translator, cut_first_option(&translator, &word)))
                return false;
        }
    }
    add_register_limit(&translator);
    if (!join_lists(&translator))
        return false;
    targets_resolve(&translator.targets, &translation->arch, &translation->source_arch);
    bool has_lto = translator.has_lto || translator.targets.has_lto;
    translation->is_relocatable = has_lto || translator.has_rdc;
    if (translation->is_relocatable)
        wire_list_add(&translation->options, span_text(has_lto ? "-dlto" : "-rdc=true"));
    return true;
}

void translation_free(struct translation *translation) {
    buffer_free(&translation->options);
    buffer_free(&translation->system_paths);
    buffer_free(&translation->last_paths);
    buffer_free(&translation->arch);
    buffer_free(&translation->source_arch);
}
