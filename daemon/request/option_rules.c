#include "daemon/request/option_rules.h"

#include <ctype.h>
#include <limits.h>

#define ALREADY_SO "NVRTC does that without being asked"
#define HOST_OPTIMIZATION "it is for host code; device code is optimized unless -G is given"
#define NO_FATBIN "it concerns fatbins, which kcache does not make"
#define NO_FILES "it concerns files that only nvcc writes"
#define ONLY_NVCC "only nvcc can do that"

/* NVRTC has the same front end as nvcc. This prefix passes an option directly to that front end. */
#define FRONT_END "-Xcudafe="

// clang-format off
static const struct option_rule rules[] = {
    {"arch gpu-architecture gpu-name", SHAPE_VALUE, ACTION_ARCH, NULL},
    {"code gpu-code", SHAPE_VALUE, ACTION_CODE, NULL},
    {"gencode generate-code", SHAPE_VALUE, ACTION_GENCODE, NULL},
    {"rdc relocatable-device-code", SHAPE_BOOLEAN, ACTION_RDC, NULL},
    {"dc device-c r relocatable-link", SHAPE_FLAG, ACTION_RDC, NULL},
    {"dlto dlink-time-opt lto", SHAPE_FLAG, ACTION_LTO, "-dlto"},
    {"dlink device-link", SHAPE_FLAG, ACTION_LINK, NULL},
    {"Xptxas ptxas-options", SHAPE_VALUE, ACTION_PTXAS, "-Xptxas="},
    {"Xnvlink nvlink-options", SHAPE_VALUE, ACTION_NVLINK, NULL},
    {"Xcompiler compiler-options", SHAPE_VALUE, ACTION_HOST, NULL},
    {"forward-unknown-to-host-compiler forward-unknown-opts", SHAPE_FLAG, ACTION_FORWARD_HOST, NULL},
    {"include-path", SHAPE_VALUE, ACTION_FOLDER, "-I"},
    {"include pre-include", SHAPE_VALUE, ACTION_PATH, "--pre-include="},
    {"use-bundled-headers", SHAPE_VALUE, ACTION_PATH, BUNDLED_HEADERS_OPTION},
    {"system-include", SHAPE_VALUE, ACTION_SYSTEM_FOLDER, "-I"},
    {"library", SHAPE_VALUE, ACTION_LIBRARY, NULL},

    {"define-macro", SHAPE_VALUE, ACTION_MACRO, "-D"},
    {"undefine-macro", SHAPE_VALUE, ACTION_MACRO, "-U"},
    {"std", SHAPE_VALUE, ACTION_DIALECT, "--std="},
    {"maxrregcount", SHAPE_VALUE, ACTION_REGISTERS, "--maxrregcount="},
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
    {"Wreorder", SHAPE_FLAG, ACTION_KEEP, FRONT_END "--diag_warn=out_of_order_ctor_init"},
    {"Wconversion", SHAPE_FLAG, ACTION_KEEP, "--Wconversion"},
    {"Werror warning-as-error", SHAPE_VALUE, ACTION_WERROR, "--warning-as-error="},
    {"enable-tile", SHAPE_FLAG, ACTION_TILE, "--enable-tile"},
    {"tile-only", SHAPE_FLAG, ACTION_TILE, "--tile-only"},
    {"simt-only", SHAPE_FLAG, ACTION_TILE, "--simt-only"},
    {"default-tile tile-as-default-execution-space", SHAPE_FLAG, ACTION_TILE, "-default-tile"},
    {"tile-preview", SHAPE_VALUE, ACTION_TILE, "--tile-preview="},
    {"diagnose-implicit-tile-var", SHAPE_FLAG, ACTION_KEEP, "--diagnose-implicit-tile-var"},
    {"version-ident dQ", SHAPE_BOOLEAN, ACTION_KEEP, "--version-ident="},
    {"no-lineinfo-inlined-at no-lineinfo-ia", SHAPE_FLAG, ACTION_KEEP, "--no-lineinfo-inlined-at"},

    /* NVRTC lacks these options of nvcc's, but a macro or an inner tool's option does the same. */
    {"res-usage resource-usage", SHAPE_FLAG, ACTION_KEEP, "-Xptxas=-v"},
    {"e entries", SHAPE_VALUE, ACTION_KEEP, "-Xptxas=--entry="},
    {"sanitize fdevice-sanitize", SHAPE_VALUE, ACTION_KEEP, "-Xptxas=-sanitize="},
    {"ftemplate-depth", SHAPE_VALUE, ACTION_KEEP, FRONT_END "--pending_instantiations="},
    {"ftemplate-backtrace-limit", SHAPE_VALUE, ACTION_KEEP, FRONT_END "--context_limit="},
    {"keep-device-functions", SHAPE_FLAG, ACTION_KEEP, FRONT_END "--keep-device-functions"},
    {"astoolspatch compile-as-tools-patch", SHAPE_FLAG, ACTION_KEEP,
     "-D__CUDACC_INTERNAL_NO_STUBS__=1 " FRONT_END "--keep-device-functions -Xptxas=-astoolspatch"},
    {"expt-extended-lambda extended-lambda", SHAPE_FLAG, ACTION_KEEP,
     "-D__CUDACC_EXTENDED_LAMBDA__ " FRONT_END "--extended-lambda"},
    /* A worker adds -default-device by itself where device code calls a plain constexpr function. */
    {"expt-relaxed-constexpr", SHAPE_FLAG, ACTION_KEEP, "-D__CUDACC_RELAXED_CONSTEXPR__"},
    {"allow-unsupported-compiler", SHAPE_FLAG, ACTION_KEEP, "-D__NV_NO_HOST_COMPILER_CHECK=1"},
    {"default-stream", SHAPE_VALUE, ACTION_STREAM, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1"},
    {"Wno-deprecated-declarations", SHAPE_FLAG, ACTION_KEEP, "--diag-suppress=1215,1444"},
    {"Wmissing-launch-bounds", SHAPE_FLAG, ACTION_KEEP, FRONT_END "--diag_warn=missing_launch_bounds"},
    {"Wdefault-stream-launch", SHAPE_FLAG, ACTION_KEEP, FRONT_END "--diag_warn=default_stream_launch"},
    {"Wext-lambda-captures-this", SHAPE_FLAG, ACTION_KEEP, FRONT_END "--diag_warn=this_addr_capture_ext_lambda"},

    {"O optimize", SHAPE_NUMBER, ACTION_DROP, HOST_OPTIMIZATION},
    {"Os Ofast Og Oz", SHAPE_FLAG, ACTION_DROP, HOST_OPTIMIZATION},
    {"Xlinker linker-options Xarchive archive-options ccbin compiler-bindir arbin archiver-binary "
     "cudart library-path hls host-linker-script run-args idp input-drive-prefix ddp "
     "dependency-drive-prefix dp drive-prefix qpp-config static-global-template-stub "
     "device-entity-has-hidden-visibility", SHAPE_VALUE, ACTION_DROP, FOR_THE_HOST},
    {"g debug pg profile fPIC fpic shared pthread fopenmp march mtune noeh no-exceptions link "
     "forward-unknown-to-host-linker use-local-env force-cl-env-setup no-align-double aug-hls "
     "augment-host-linker-script nodlink no-device-link",
     SHAPE_ANY, ACTION_DROP, FOR_THE_HOST},
    {"nohdinitlist no-host-device-initializer-list nohdmoveforward no-host-device-move-forward",
     SHAPE_FLAG, ACTION_DROP, "its only effect is to turn some calls into errors"},
    {"Xfatbin compress-mode", SHAPE_VALUE, ACTION_DROP, NO_FATBIN},
    {"no-compress reloc-ptx relocatable-ptx", SHAPE_FLAG, ACTION_DROP, NO_FATBIN},
    {"c compile dw device-w cubin ptx ltoir no-cache Wno-deprecated-gpu-targets",
     SHAPE_FLAG, ACTION_DROP, ALREADY_SO},
    {"x cudadevrt", SHAPE_VALUE, ACTION_DROP, ALREADY_SO},
    {"m64", SHAPE_FLAG, ACTION_DROP, ALREADY_SO},
    {"m machine", SHAPE_VALUE, ACTION_DROP, ALREADY_SO},
    {"t threads", SHAPE_NUMBER, ACTION_DROP, "it compiles several archs in parallel, and a request has one arch"},
    {"split-compile-extended", SHAPE_VALUE, ACTION_DROP, "kcache runs each link on one thread"},
    {"jobserver", SHAPE_FLAG, ACTION_DROP, "kcached limits parallel compiles itself, with --jobs"},
    {"v verbose", SHAPE_FLAG, ACTION_DROP, "NVRTC has no steps to show; try -Xptxas=-v"},
    {"src-in-ptx source-in-ptx", SHAPE_FLAG, ACTION_DROP, "it only adds comments to the PTX"},
    {"objtemp objdir-as-tempdir MP generate-dependency-targets", SHAPE_FLAG, ACTION_DROP, NO_FILES},
    {"MT dependency-target-name", SHAPE_VALUE, ACTION_DROP, NO_FILES},

    {"time fdevice-time-trace keep keep-dir save-temps M MM MD MMD MF generate-dependencies "
     "generate-nonsystem-dependencies generate-dependencies-with-compile dependency-output "
     "generate-nonsystem-dependencies-with-compile",
     SHAPE_ANY, ACTION_REFUSE, WRITES_FILES},
    {"o output-file odir output-directory", SHAPE_ANY, ACTION_REFUSE,
     WRITES_FILES "; kcache compile has a -o of its own, before the --"},
    {"pch create-pch use-pch pch-dir", SHAPE_ANY, ACTION_REFUSE,
     "NVRTC never checks a precompiled header for staleness"},
    {"optix-ir", SHAPE_FLAG, ACTION_REFUSE, "OptiX IR is the one output that kcache does not keep"},
    {"fatbin", SHAPE_FLAG, ACTION_REFUSE, ONE_ARCH},
    {"E preprocess cuda m32 run lib dryrun clean clean-targets h help V version code-ls "
     "list-gpu-code arch-ls list-gpu-arch noprof dont-use-profile", SHAPE_FLAG, ACTION_REFUSE, ONLY_NVCC},
    {"ldir libdevice-directory", SHAPE_ANY, ACTION_REFUSE, "NVRTC has its libdevice built in"},
    {"target-dir target-directory", SHAPE_ANY, ACTION_REFUSE,
     "the daemon chooses the toolkit's headers; give others with -I"},
    /* libkcache expands an options file, so the daemon sees this only where libkcache could not. */
    {"optf options-file", SHAPE_ANY, ACTION_REFUSE,
     "it must be a word of its own, outside raw mode, and needs libkcache 0.4; or give the options themselves"},
    {"enable-cache-trace", SHAPE_ANY, ACTION_REFUSE, "it reports on NVRTC's own cache, which kcache turns off"},
    {"genbuiltins generate-builtins", SHAPE_ANY, ACTION_REFUSE, "it is for building NVRTC itself"},

    /* These come last, because their names are prefixes of names above. */
    {"isystem", SHAPE_JOINED, ACTION_SYSTEM_FOLDER, "-I"},
    {"I", SHAPE_JOINED, ACTION_FOLDER, "-I"},
    {"D", SHAPE_JOINED, ACTION_MACRO, "-D"},
    {"U", SHAPE_JOINED, ACTION_MACRO, "-U"},
    {"W", SHAPE_JOINED, ACTION_MAYBE_HOST, NULL},
    {"L", SHAPE_JOINED, ACTION_DROP, "libraries are linked by path, with --link"},
    {"l", SHAPE_JOINED, ACTION_LIBRARY, NULL},
};

static const struct {
    const char *kind, *options;
} warning_kinds[] = {
    {"all-warnings", FRONT_END "--promote_warnings -Xptxas=--warning-as-error"},
    {"reorder", FRONT_END "--diag_error=out_of_order_ctor_init"},
    {"deprecated-declarations", "--diag-error=1215,1444"},
    {"missing-launch-bounds", FRONT_END "--diag_error=missing_launch_bounds"},
    {"default-stream-launch", FRONT_END "--diag_error=default_stream_launch"},
    {"ext-lambda-captures-this", FRONT_END "--diag_error=this_addr_capture_ext_lambda"},
};
// clang-format on

const char *option_for_warning_kind(struct span kind) {
    for (size_t i = 0; i < COUNT_OF(warning_kinds); i++) {
        if (span_is(kind, warning_kinds[i].kind))
            return warning_kinds[i].options;
    }
    return NULL;
}

/* If `text` starts with `name`, removes it and returns true. A "_" in `text` matches a "-". */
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

/* Lets a search skip the rules that cannot match. Even a hit looks up each of its options, and the
 * commonest rules stand last. The answers are cached, for all threads. */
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
                 (rule->shape == SHAPE_JOINED && !is_long) ||
                 (rule->shape == SHAPE_NUMBER && isdigit((unsigned char)rest->data[0]))))
                return rule;
        }
    }
    return NULL;
}
