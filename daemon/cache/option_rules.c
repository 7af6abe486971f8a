#include "daemon/cache/option_rules.h"

#include <limits.h>

#define ALREADY_SO "NVRTC does that without being asked"

// clang-format off
static const struct option_rule rules[] = {
    {"arch gpu-architecture gpu-name code gpu-code", SHAPE_VALUE, ACTION_ARCH, NULL},
    {"gencode generate-code", SHAPE_VALUE, ACTION_GENCODE, NULL},
    {"rdc relocatable-device-code", SHAPE_BOOLEAN, ACTION_RDC, NULL},
    {"dc device-c", SHAPE_FLAG, ACTION_RDC, NULL},
    {"dlto dlink-time-opt lto", SHAPE_FLAG, ACTION_LTO, "-dlto"},
    {"dlink device-link", SHAPE_FLAG, ACTION_LINK, NULL},
    {"Xptxas ptxas-options", SHAPE_VALUE, ACTION_PTXAS, "-Xptxas="},
    {"include-path", SHAPE_VALUE, ACTION_PATH, "-I"},
    {"include pre-include", SHAPE_VALUE, ACTION_PATH, "--pre-include="},
    {"use-bundled-headers", SHAPE_VALUE, ACTION_PATH, BUNDLED_HEADERS_OPTION},
    {"system-include", SHAPE_VALUE, ACTION_SYSTEM_PATH, "-I"},
    {"library", SHAPE_VALUE, ACTION_LIBRARY, NULL},

    {"define-macro", SHAPE_VALUE, ACTION_KEEP, "-D"},
    {"undefine-macro", SHAPE_VALUE, ACTION_KEEP, "-U"},
    {"std", SHAPE_VALUE, ACTION_KEEP, "--std="},
    {"maxrregcount", SHAPE_VALUE, ACTION_KEEP, "--maxrregcount="},
    {"Ofc Ofast-compile", SHAPE_VALUE, ACTION_KEEP, "--Ofast-compile="},
    {"split-compile", SHAPE_VALUE, ACTION_KEEP, "--split-compile="},
    {"jtd jump-table-density", SHAPE_VALUE, ACTION_KEEP, "--jump-table-density="},
    {"opt-info optimization-info", SHAPE_VALUE, ACTION_KEEP, "--optimization-info="},
    {"diag-suppress", SHAPE_VALUE, ACTION_KEEP, "--diag-suppress="},
    {"diag-error", SHAPE_VALUE, ACTION_KEEP, "--diag-error="},
    {"diag-warn", SHAPE_VALUE, ACTION_KEEP, "--diag-warn="},
    {"fmax-errors", SHAPE_VALUE, ACTION_KEEP, "--fmax-errors="},
    {"frandom-seed", SHAPE_VALUE, ACTION_KEEP, "--frandom-seed="},
    {"Xcudafe", SHAPE_VALUE, ACTION_KEEP, "-Xcudafe="},
    {"Xnvvm", SHAPE_VALUE, ACTION_KEEP, "-Xnvvm="},
    {"ftz", SHAPE_BOOLEAN, ACTION_KEEP, "--ftz="},
    {"fmad", SHAPE_BOOLEAN, ACTION_KEEP, "--fmad="},
    {"prec-div", SHAPE_BOOLEAN, ACTION_KEEP, "--prec-div="},
    {"prec-sqrt", SHAPE_BOOLEAN, ACTION_KEEP, "--prec-sqrt="},
    {"device-stack-protector", SHAPE_BOOLEAN, ACTION_KEEP, "--device-stack-protector="},
    {"brief-diag brief-diagnostics", SHAPE_BOOLEAN, ACTION_KEEP, "--brief-diagnostics="},
    {"builtin-move-forward", SHAPE_BOOLEAN, ACTION_KEEP, "--builtin-move-forward="},
    {"builtin-initializer-list", SHAPE_BOOLEAN, ACTION_KEEP, "--builtin-initializer-list="},
    {"modify-stack-limit", SHAPE_BOOLEAN, ACTION_KEEP, "--modify-stack-limit="},
    {"pch-verbose", SHAPE_BOOLEAN, ACTION_KEEP, "--pch-verbose="},
    {"pch-messages", SHAPE_BOOLEAN, ACTION_KEEP, "--pch-messages="},
    {"instantiate-templates-in-pch", SHAPE_BOOLEAN, ACTION_KEEP, "--instantiate-templates-in-pch="},
    {"dopt", SHAPE_BOOLEAN, ACTION_KEEP, "--dopt=on"},
    {"G device-debug", SHAPE_FLAG, ACTION_KEEP, "-G"},
    {"lineinfo generate-line-info", SHAPE_FLAG, ACTION_KEEP, "-lineinfo"},
    {"use-fast-math ffast-math", SHAPE_FLAG, ACTION_KEEP, "--use_fast_math"},
    {"w disable-warnings", SHAPE_FLAG, ACTION_KEEP, "-w"},
    {"restrict", SHAPE_FLAG, ACTION_KEEP, "--restrict"},
    {"default-device device-as-default-execution-space", SHAPE_FLAG, ACTION_KEEP, "-default-device"},
    {"device-int128", SHAPE_FLAG, ACTION_KEEP, "--device-int128"},
    {"device-float128", SHAPE_FLAG, ACTION_KEEP, "--device-float128"},
    {"extra-device-vectorization", SHAPE_FLAG, ACTION_KEEP, "--extra-device-vectorization"},
    {"ewp extensible-whole-program", SHAPE_FLAG, ACTION_KEEP, "-ewp"},
    {"minimal", SHAPE_FLAG, ACTION_KEEP, "--minimal"},
    {"err-no display-error-number", SHAPE_FLAG, ACTION_KEEP, "--display-error-number"},
    {"no-err-no no-display-error-number", SHAPE_FLAG, ACTION_KEEP, "--no-display-error-number"},
    {"no-source-include", SHAPE_FLAG, ACTION_KEEP, "--no-source-include"},
    {"gen-opt-lto", SHAPE_FLAG, ACTION_KEEP, "--gen-opt-lto"},
    {"fdevice-syntax-only", SHAPE_FLAG, ACTION_KEEP, "--fdevice-syntax-only"},
    {"fassociative-math", SHAPE_FLAG, ACTION_KEEP, "--fassociative-math"},
    {"fno-signed-zeros", SHAPE_FLAG, ACTION_KEEP, "--fno-signed-zeros"},
    {"ffinite-math-only", SHAPE_FLAG, ACTION_KEEP, "--ffinite-math-only"},
    {"utf-8", SHAPE_FLAG, ACTION_KEEP, "--utf-8"},
    {"Wreorder", SHAPE_FLAG, ACTION_KEEP, "--Wreorder"},
    {"Wconversion", SHAPE_FLAG, ACTION_KEEP, "--Wconversion"},
    {"Werror warning-as-error", SHAPE_VALUE, ACTION_WERROR, "--warning-as-error="},
    {"enable-tile", SHAPE_FLAG, ACTION_TILE, "--enable-tile"},
    {"tile-only", SHAPE_FLAG, ACTION_TILE, "--tile-only"},
    {"simt-only", SHAPE_FLAG, ACTION_TILE, "--simt-only"},
    {"default-tile tile-as-default-execution-space", SHAPE_FLAG, ACTION_TILE, "-default-tile"},
    {"tile-preview", SHAPE_VALUE, ACTION_TILE, "--tile-preview="},
    {"diagnose-implicit-tile-var", SHAPE_FLAG, ACTION_KEEP, "--diagnose-implicit-tile-var"},
    {"res-usage resource-usage", SHAPE_FLAG, ACTION_KEEP, "-Xptxas=-v"},

    {"O O0 O1 O2 O3 Os Ofast", SHAPE_FLAG, ACTION_DROP,
     "it is for host code; device code is optimized unless -G is given"},
    {"optimize Xcompiler compiler-options Xlinker linker-options ccbin compiler-bindir cudart "
     "library-path Xfatbin", SHAPE_VALUE, ACTION_DROP, FOR_THE_HOST},
    {"g debug pg fPIC fpic shared pthread fopenmp march mtune "
     "allow-unsupported-compiler forward-unknown-to-host-compiler forward-unknown-opts",
     SHAPE_ANY, ACTION_DROP, FOR_THE_HOST},
    {"expt-relaxed-constexpr", SHAPE_FLAG, ACTION_DROP,
     "kcache adds -default-device by itself where device code calls a plain constexpr function"},
    {"expt-extended-lambda extended-lambda m64 c compile dw device-w cubin ptx no-cache "
     "Wno-deprecated-gpu-targets", SHAPE_FLAG, ACTION_DROP, ALREADY_SO},
    {"x m machine default-stream cudadevrt", SHAPE_VALUE, ACTION_DROP, ALREADY_SO},
    {"t threads", SHAPE_VALUE, ACTION_DROP, "one compile has one arch, and so one thread"},
    {"v verbose", SHAPE_FLAG, ACTION_DROP, "NVRTC has no steps to show; try -Xptxas=-v"},
    {"Wno-deprecated-declarations", SHAPE_FLAG, ACTION_KEEP, "--diag-suppress=1215,1444"},

    {"time fdevice-time-trace keep keep-dir save-temps M MM MD MMD MF generate-dependencies",
     SHAPE_ANY, ACTION_REFUSE, WRITES_FILES},
    {"o output-file odir output-directory", SHAPE_ANY, ACTION_REFUSE,
     WRITES_FILES "; kcache compile has a -o of its own, before the --"},
    {"pch create-pch use-pch pch-dir", SHAPE_ANY, ACTION_REFUSE,
     "NVRTC never checks a precompiled header for staleness"},
    {"optix-ir", SHAPE_FLAG, ACTION_REFUSE, "OptiX IR is the one output that kcache does not keep"},
    {"fatbin", SHAPE_FLAG, ACTION_REFUSE, "one compile has one arch; make a request for each"},
    {"E preprocess m32 run lib", SHAPE_FLAG, ACTION_REFUSE, "only nvcc can do that"},
    {"optf options-file", SHAPE_ANY, ACTION_REFUSE, "give the options themselves"},
    {"enable-cache-trace", SHAPE_ANY, ACTION_REFUSE, "it reports on NVRTC's own cache, which kcache turns off"},
    {"genbuiltins generate-builtins", SHAPE_ANY, ACTION_REFUSE, "it is for building NVRTC itself"},

    /* Last, since they also match the start of the names above. */
    {"isystem", SHAPE_JOINED, ACTION_SYSTEM_PATH, "-I"},
    {"I", SHAPE_JOINED, ACTION_PATH, "-I"},
    {"D", SHAPE_JOINED, ACTION_KEEP, "-D"},
    {"U", SHAPE_JOINED, ACTION_KEEP, "-U"},
    {"W", SHAPE_JOINED, ACTION_DROP, FOR_THE_HOST},
    {"L", SHAPE_JOINED, ACTION_DROP, "libraries are linked by path, with --link"},
    {"l", SHAPE_JOINED, ACTION_LIBRARY, NULL},
};
// clang-format on

/* Takes `name` off the start of `text`, in which _ counts as -. */
static bool strip_name(struct span *text, struct span name) {
    if (name.size > text->size)
        return false;
    for (size_t i = 0; i < name.size; i++) {
        if ((text->data[i] == '_' ? '-' : text->data[i]) != name.data[i])
            return false;
    }
    *text = span_skip(*text, name.size);
    return true;
}

/* Every hit with an option comes through here, and the commonest rules stand last. */
static const struct option_rule *first_rule_with(unsigned char initial) {
    static const struct option_rule *_Atomic firsts[UCHAR_MAX + 1];
    const struct option_rule *rule = firsts[initial];
    if (rule)
        return rule;
    for (rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        for (struct span names = span_text(rule->names); names.size > 0;) {
            if ((unsigned char)span_cut(&names, ' ').data[0] == (initial == '_' ? '-' : initial)) {
                firsts[initial] = rule;
                return rule;
            }
        }
    }
    return rule;
}

const struct option_rule *option_rule_for(struct span option, struct span *rest) {
    bool is_long = span_strip(&option, "--");
    if (!is_long && !span_strip(&option, "-"))
        return NULL;
    for (const struct option_rule *rule =
             first_rule_with(option.size ? (unsigned char)option.data[0] : 0);
         rule < rules + COUNT_OF(rules); rule++) {
        for (struct span names = span_text(rule->names); names.size > 0;) {
            *rest = option;
            if (strip_name(rest, span_cut(&names, ' ')) &&
                (rest->size == 0 || strchr("=" BLANKS, rest->data[0]) ||
                 (rule->shape == SHAPE_JOINED && !is_long)))
                return rule;
        }
    }
    return NULL;
}
