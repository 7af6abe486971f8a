#include "daemon/request/targets.h"

#include <ctype.h>

#include "daemon/base/alloc.h"
#include "daemon/request/option_rules.h"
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

enum role { NAMES_VIRTUAL = 1, NAMES_REAL = 2 };

static const char *add(struct targets *targets, struct span value, unsigned roles) {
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
    return add(targets, value, NAMES_VIRTUAL | NAMES_REAL);
}

const char *targets_add_code(struct targets *targets, struct span value) {
    const char *reason = NULL;
    while (!reason && value.size > 0)
        reason = add(targets, span_cut(&value, ','), NAMES_REAL);
    return reason;
}

/* "arch=compute_80,code=[sm_86,compute_80]", in either order. */
const char *targets_add_gencode(struct targets *targets, struct span value) {
    const char *reason = NULL;
    if (!span_contains(value, "code="))
        return "it must read arch=compute_NN,code=sm_NN; --arch is simpler";
    while (!reason && value.size > 0) {
        struct span item = span_trim(span_cut(&value, ','), PUNCTUATION);
        bool is_virtual = span_strip(&item, "arch=");
        span_strip(&item, "code=");
        reason = add(targets, item, is_virtual ? NAMES_VIRTUAL : NAMES_REAL);
    }
    return reason;
}

void targets_settle(const struct targets *targets, struct buffer *arch,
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
