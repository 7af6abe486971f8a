/* For the kcache command, which tells users of the settings of release 0.3 to drop LD_AUDIT. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "proto/dropin.h"
#include "util/span.h"

static inline bool is_audit_library(struct span entry) {
    const char *slash = memrchr(entry.data, '/', entry.size);
    return span_is(slash ? span_skip(entry, (size_t)(slash + 1 - entry.data)) : entry,
                   AUDIT_LIBRARY);
}

static inline bool lists_audit_library(struct span list) {
    while (list.size > 0) {
        if (is_audit_library(span_cut(&list, ':')))
            return true;
    }
    return false;
}

/* The library removes itself from what getenv sees, but /proc keeps what the parent passed. */
static inline bool has_inherited_audit_library(void) {
    bool is_listed = lists_audit_library(span_text(getenv("LD_AUDIT")));
    FILE *file = fopen("/proc/self/environ", "re");
    char *variable = NULL;
    size_t capacity = 0;
    while (file && !is_listed && getdelim(&variable, &capacity, '\0', file) > 0) {
        struct span list = span_text(variable);
        is_listed = span_strip(&list, "LD_AUDIT=") && lists_audit_library(list);
    }
    free(variable);
    if (file)
        fclose(file);
    return is_listed;
}
