#include "daemon/request/arch.h"

#include <ctype.h>
#include <stdio.h>

#include "daemon/request/option_rules.h"
#include "util/alloc.h"
#include "util/text.h"

#define PUNCTUATION "[]\"'\\ "

void arch_translate(struct span arch, struct buffer *out) {
    struct span number = arch = span_trim(arch, "\"' ");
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

static const char *set_once(struct buffer *known, struct span number) {
    if (known->size == 0)
        buffer_append(known, number);
    return span_equal(must_span(known), number) ? NULL : ONE_ARCH;
}

/* Which of the two archs an option can name. */
enum role { NAMES_VIRTUAL = 1, NAMES_REAL = 2 };

static const char *add_target(struct targets *targets, struct span value, unsigned roles) {
    SCOPED_BUFFER(name);
    arch_translate(span_trim(value, PUNCTUATION), &name);
    struct span number = must_span(&name);
    if (span_is(number, "all") || span_is(number, "all-major"))
        return ONE_ARCH;
    if (span_strip(&number, "compute_") && number.size > 0) {
        if (roles & NAMES_VIRTUAL)
            return set_once(&targets->virtual_arch, number);
        if (targets->ptx_arch.size == 0)
            buffer_append(&targets->ptx_arch, number);
        return NULL;
    }
    bool is_lto = span_strip(&number, "lto_");
    targets->has_lto |= is_lto;
    if ((!is_lto && !span_strip(&number, "sm_")) || number.size == 0)
        return name.size > 0 ? set_once(&targets->unknown, must_span(&name)) : NULL;
    const char *reason = roles & NAMES_VIRTUAL ? set_once(&targets->virtual_arch, number) : NULL;
    return reason || !(roles & NAMES_REAL) ? reason : set_once(&targets->real_arch, number);
}

const char *targets_add_arch(struct targets *targets, struct span value) {
    return add_target(targets, value, NAMES_VIRTUAL | NAMES_REAL);
}

const char *targets_add_code(struct targets *targets, struct span value) {
    const char *reason = NULL;
    while (!reason && value.size > 0)
        reason = add_target(targets, span_cut(&value, ','), NAMES_REAL);
    return reason;
}

/* The value reads "arch=compute_80,code=[sm_86,compute_80]", with the two parts in any order. */
const char *targets_add_gencode(struct targets *targets, struct span value) {
    const char *reason = NULL;
    if (!span_contains(value, "code="))
        return "it must read arch=compute_NN,code=sm_NN; --arch is simpler";
    while (!reason && value.size > 0) {
        struct span item = span_trim(span_cut(&value, ','), PUNCTUATION);
        bool is_virtual = span_strip(&item, "arch=");
        span_strip(&item, "code=");
        reason = add_target(targets, item, is_virtual ? NAMES_VIRTUAL : NAMES_REAL);
    }
    return reason;
}

void targets_resolve(const struct targets *targets, struct buffer *arch,
                     struct buffer *source_arch) {
    struct span real = must_span(&targets->real_arch), source = must_span(&targets->virtual_arch);
    if (targets->unknown.size > 0) {
        buffer_append(arch, must_span(&targets->unknown));
    } else if (real.size > 0) {
        buffer_printf(arch, "sm_%.*s", SPAN_FORMAT(real));
        if (source.size > 0 && !span_equal(source, real))
            buffer_printf(source_arch, "sm_%.*s", SPAN_FORMAT(source));
    } else if (source.size + targets->ptx_arch.size > 0) {
        buffer_append_text(arch, "compute_");
        buffer_append(arch, source.size > 0 ? source : must_span(&targets->ptx_arch));
    }
}

void targets_free(struct targets *targets) {
    buffer_free(&targets->virtual_arch);
    buffer_free(&targets->real_arch);
    buffer_free(&targets->ptx_arch);
    buffer_free(&targets->unknown);
}

static unsigned newest_up_to(unsigned limit, struct span supported) {
    unsigned newest = 0;
    wire_for_each (item, supported) {
        unsigned number = (unsigned)strtoul(item.data, NULL, 10);
        if (number <= limit && number > newest)
            newest = number;
    }
    return newest;
}

static bool is_supported(struct span arch, struct span supported) {
    if (!span_strip(&arch, "sm_") && !span_strip(&arch, "compute_"))
        return false;
    wire_for_each (number, supported) {
        struct span suffix = arch;
        if (span_strip(&suffix, number.data) &&
            (suffix.size == 0 || span_is(suffix, "a") || span_is(suffix, "f")))
            return true;
    }
    return false;
}

static bool refuse(struct span arch, struct span supported, struct buffer *problem) {
    buffer_append_text(problem, "this NVRTC cannot compile for \"");
    text_append_line(problem, arch);
    buffer_append_text(problem, "\"; it has");
    wire_for_each (number, supported)
        buffer_printf(problem, " sm_%s", number.data);
    buffer_append_text(problem, ", and compute_NN for the PTX of each");
    if (span_contains(arch, ","))
        buffer_append_text(problem, "; a compile takes one arch, and kcache warm takes several");
    return false;
}

bool arch_choose(struct span asked, unsigned gpu_arch, struct span supported,
                 char arch[ARCH_NAME_BYTES], struct buffer *problem) {
    if (asked.size > 0) {
        if (!is_supported(asked, supported))
            return refuse(asked, supported, problem);
        memcpy(arch, asked.data, asked.size);
        arch[asked.size] = '\0';
        return true;
    }
    if (gpu_arch == 0) {
        buffer_append_text(problem, "the daemon has no GPU to take the arch from; name one, "
                                    "as in --arch sm_90");
        return false;
    }
    /* A GPU that this NVRTC does not know gets PTX, which its driver can compile. */
    unsigned newest = newest_up_to(gpu_arch, supported);
    bool gets_ptx = newest != 0 && newest != gpu_arch;
    snprintf(arch, ARCH_NAME_BYTES, "%s_%u", gets_ptx ? "compute" : "sm",
             gets_ptx ? newest : gpu_arch);
    return newest != 0 || refuse(span_text(arch), supported, problem);
}
