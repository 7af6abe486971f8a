#include "client/lib/nvcc/options.h"

#include "proto/worker.h"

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
     "linker-options Xarchive archive-options Xcudafe Xcicc Xfatbin", PASS, true},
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
        for (struct span names = span_text(rule->names); names.size > 0;) {
            if (span_equal(span_cut(&names, ' '), name))
                return rule;
        }
    }
    return &other;
}

static bool means_false(struct span value) {
    return span_is(value, "false") || span_is(value, "0") || span_is(value, "off");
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

kcache_error *nvcc_options_sort(struct span words, struct nvcc_options *options) {
    wire_for_each (word, words) {
        if (strpbrk(word.data, "$`"))
            return error_new(KCACHE_ERROR_INVALID,
                             "the option %s has a $ or a `, which nvcc would let a shell expand; "
                             "define such a macro in a header, or rename such a folder",
                             word.data);
    }
    kcache_error *error = NULL;
    for (struct span word; !error && wire_list_next(&words, &word);) {
        if (word.size > 0)
            error = sort_option(word, &words, options);
    }
    return !error && (options->passed.failed || options->targets.failed) ? error_no_memory()
                                                                         : error;
}

void nvcc_options_free(struct nvcc_options *options) {
    buffer_free(&options->passed);
    buffer_free(&options->targets);
}

bool nvcc_takes_path(struct span path) {
    for (size_t i = 0; i < path.size; i++) {
        if ((unsigned char)path.data[i] < ' ' || strchr("$`\"\\,", path.data[i]))
            return false;
    }
    return true;
}
