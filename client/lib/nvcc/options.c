#include "client/lib/nvcc/options.h"

#include "client/lib/nvcc/shell.h"
#include "proto/worker.h"
#include "util/word_sets.h"

enum action { PASS, TARGET, DROP, RELOCATE, LINK, LTO, REFUSE };

// clang-format off
static const struct rule {
    const char *names;
    enum action action;
    bool has_value;
} rules[] = {
    {"arch gpu-architecture gpu-name code gpu-code gencode generate-code", TARGET, true},
    /* Their values look like options. */
    {"Xptxas ptxas-options Xcompiler compiler-options Xnvlink nvlink-options Xlinker "
     "linker-options Xarchive archive-options Xcudafe cudafe-options Xcicc cicc-options Xfatbin "
     "fatbin-options", PASS, true},
    {"rdc relocatable-device-code", RELOCATE, true},
    {"dc device-c r relocatable-link", RELOCATE, false},
    {"dlink device-link", LINK, false},
    {"dlto dlink-time-opt lto", LTO, false},
    {"x", DROP, true},
    {"c compile dw device-w cubin ptx", DROP, false},
    /* These are NVRTC's own, for what nvcc has anyway. */
    {"default-device device-as-default-execution-space device-int128 device-float128 minimal "
     "builtin-move-forward builtin-initializer-list modify-stack-limit no-cache", DROP, false},
    {"o output-file odir output-directory keep keep-dir save-temps time fdevice-time-trace M MM MD "
     "MMD MF generate-dependencies generate-nonsystem-dependencies dependency-output "
     "generate-dependencies-with-compile generate-nonsystem-dependencies-with-compile E preprocess "
     "cuda fatbin ltoir optix-ir link lib run dryrun clean clean-targets h help V version code-ls "
     "list-gpu-code arch-ls list-gpu-arch", REFUSE, false},
};
// clang-format on

static const struct rule *rule_for(struct span word, struct span *value) {
    static const struct rule other = {"", PASS, false};
    *value = span_text("");
    if (!span_strip(&word, "--") && !span_strip(&word, "-"))
        return &other;
    struct span name = span_of(word.data, strcspn(word.data, "=" BLANKS));
    *value = span_trim(span_skip(word, name.size), "=" BLANKS);
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (is_among(name, rule->names))
            return rule;
    }
    return &other;
}

static bool means_false(struct span value) {
    return is_among(value, "false 0 off");
}

/* Takes the option's value off `words`, if that is a word of its own. */
static kcache_error *sort_option(struct span word, struct span *words,
                                 struct nvcc_options *options) {
    struct span value, rest = *words;
    const struct rule *rule = rule_for(word, &value);
    bool is_apart = rule->has_value && value.size == 0 && wire_list_next(&rest, &value) &&
                    (rule->action != RELOCATE || value.data[0] != '-');
    *words = is_apart ? rest : *words;
    if (rule->action == REFUSE)
        return error_new(KCACHE_ERROR_INVALID,
                         "remove the option %s: kcache chooses what nvcc makes, and where; "
                         "'kcache nvcc ARG...' runs any other command of nvcc's",
                         word.data);
    if (rule->action == PASS &&
        !(shell_keeps_bare(word, rule->has_value) && (!is_apart || shell_keeps_bare(value, true))))
        return error_new(KCACHE_ERROR_INVALID,
                         "nvcc would let a shell interpret the option %s%s%s; use only letters, "
                         "digits, spaces and %s there, and give a macro or a folder directly, "
                         "with -D or -I",
                         word.data, is_apart ? " " : "", is_apart ? value.data : "",
                         SHELL_BARE_PUNCTUATION);
    if (rule->action == PASS || rule->action == TARGET) {
        struct buffer *list = rule->action == PASS ? &options->passed : &options->targets;
        wire_list_add(list, word);
        if (is_apart)
            wire_list_add(list, value);
    }
    if (rule->action == RELOCATE)
        options->is_relocatable = !means_false(value);
    options->asks_for_link |= rule->action == LINK;
    options->asks_for_lto |= rule->action == LTO;
    return NULL;
}

/* Returns the name of the option that `word` starts, if nvcc quotes that option's value. Any other
 * spelling is unknown to nvcc, which may forward it to the host compiler bare. */
static struct span quoted_option_of(struct span word) {
    const char *names = "--define-macro --undefine-macro --include-path --library-path "
                        "-isystem --system-include -include --pre-include";
    if (word.size >= 2 && word.data[0] == '-' && strchr("DUIL", word.data[1]))
        return span_of(word.data, 2);
    struct span name = span_cut(&word, '=');
    return is_among(name, names) ? name : span_text("");
}

static kcache_error *check_quoted(struct span name, struct span value, const char *option) {
    if (span_is(name, "-D") || span_is(name, "-U") || span_contains(name, "-macro"))
        return shell_keeps_macro(value)
                   ? NULL
                   : error_new(KCACHE_ERROR_INVALID,
                               "the option %s has a $, a `, a backslash or a control character, "
                               "which nvcc would let a shell expand; define the macro in a header",
                               option);
    value = span_trim(value, "= ");
    if (value.size > 1 && value.data[0] == '"' && value.data[value.size - 1] == '"')
        value = span_of(value.data + 1, value.size - 2);
    return shell_keeps_path(value)
               ? NULL
               : error_new(KCACHE_ERROR_INVALID,
                           "the option %s has one of $`\"\\ or a control character, which nvcc "
                           "would let a shell expand; rename the file or folder",
                           option);
}

/* Joins the option and its value into one word, so that nvcc cannot pair the words otherwise. */
static kcache_error *sort_quoted(struct span name, struct span word, struct span *words,
                                 struct nvcc_options *options) {
    SCOPED_BUFFER(joined);
    struct span value = span_skip(word, name.size);
    if (span_trim(value, "=" BLANKS).size > 0)
        buffer_append(&joined, word);
    else if (wire_list_next(words, &value) && value.size > 0)
        buffer_printf(&joined, "%.*s%s%s", SPAN_FORMAT(name), name.size > 2 ? "=" : "", value.data);
    else
        return error_new(KCACHE_ERROR_INVALID, "the option %s lacks its value", word.data);
    wire_list_add(&options->quoted, buffer_span(&joined));
    options->quoted.failed |= joined.failed;
    return check_quoted(name, value, buffer_text(&joined));
}

kcache_error *nvcc_options_sort(struct span words, struct nvcc_options *options) {
    kcache_error *error = NULL;
    for (struct span word; !error && wire_list_next(&words, &word);) {
        struct span name = quoted_option_of(word);
        if (name.size > 0)
            error = sort_quoted(name, word, &words, options);
        else if (word.size > 0)
            error = sort_option(word, &words, options);
    }
    bool has_failed = options->quoted.failed || options->passed.failed || options->targets.failed;
    return !error && has_failed ? error_no_memory() : error;
}

void nvcc_options_free(struct nvcc_options *options) {
    buffer_free(&options->quoted);
    buffer_free(&options->passed);
    buffer_free(&options->targets);
}
