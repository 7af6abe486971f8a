/* Release 0.3 told users to put the audit library in LD_AUDIT. That setting can keep a program from
 * starting, so kcache run and kcache env remove it, and kcache doctor warns of it. */
#pragma once

#include <limits.h>
#include <stdlib.h>

#include "proto/dropin.h"
#include "util/io.h"
#include "util/path.h"

static inline bool is_audit_library(struct span entry) {
    return span_is(path_file_name(entry), AUDIT_LIBRARY);
}

static inline bool lists_audit_library(struct span list) {
    while (list.size > 0) {
        if (is_audit_library(span_cut(&list, ':')))
            return true;
    }
    return false;
}

/* The audit library removes itself from LD_AUDIT, but /proc keeps the original environment. */
static inline bool has_inherited_audit_library(void) {
    SCOPED_BUFFER(environment);
    file_read("/proc/self/environ", INT_MAX, &environment);
    for (struct span rest = buffer_span(&environment); rest.size > 0;) {
        struct span variable = span_cut(&rest, '\0');
        if (span_strip(&variable, "LD_AUDIT=") && lists_audit_library(variable))
            return true;
    }
    return lists_audit_library(span_text(getenv("LD_AUDIT")));
}
