#include "client/dropin/jitlink/options.h"

/* Left out: -time and -verbose, whose logs hold timings. */
static const char linker_options[] =
    "arch maxrregcount lto dlto ptx r O O0 O1 O2 O3 Ofc Ofast-compile g lineinfo ftz prec-div "
    "prec-sqrt fma kernels-used variables-used optimize-unused-variables nvvm-latest split-compile "
    "split-compile-extended jump-table-density no-cache device-stack-protector";

/* Left out: -v, whose log holds timings, and every option that names a file. */
static const char ptxas_options[] =
    "O O0 O1 O2 O3 opt-level Ofc Ofast-compile maxrregcount maxntid minnctapersm fmad dlcm "
    "def-load-cache dscm def-store-cache flcm force-load-cache fscm force-store-cache g "
    "device-debug lineinfo generate-line-info allow-expensive-optimizations register-usage-level "
    "w disable-warnings Werror warning-as-error warn-spills warn-on-spills warn-lmem-usage "
    "warn-on-local-memory-usage warn-double-usage warn-on-double-precision-use "
    "suppress-stack-size-warning";

static const char nvvm_options[] = "opt ftz prec-div prec-sqrt fma g generate-line-info";

static bool is_listed(struct span option, const char *names) {
    /* A value with a space in it may be split into more options. */
    if (!span_strip(&option, "-") || span_contains(option, " ") || span_contains(option, "\t"))
        return false;
    span_strip(&option, "-");
    struct span name = span_cut(&option, '=');
    for (struct span rest = span_text(names); rest.size > 0;) {
        if (span_equal(span_cut(&rest, ' '), name))
            return true;
    }
    return false;
}

bool option_is_cacheable(struct span option) {
    if (span_strip(&option, "-Xptxas="))
        return !span_contains(option, ",") && is_listed(option, ptxas_options);
    if (span_strip(&option, "-Xnvvm="))
        return is_listed(option, nvvm_options);
    return is_listed(option, linker_options);
}
