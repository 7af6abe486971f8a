/* The archs that a link input has code for, and whether a link for some arch can use that code. */
#pragma once

#include "daemon/compiler/jitlink.h"

struct target {
    enum input_kind form; /* INPUT_CUBIN, INPUT_PTX or INPUT_LTOIR */
    unsigned number;      /* 90 */
    char suffix;          /* 'a' for one GPU's own features, 'f' for a family's, or 0 */
};

/* A fatbin or an object file may have several. None are listed for a format that is not known. */
enum { MOST_TARGETS = 64 };
struct targets {
    struct target items[MOST_TARGETS];
    size_t count;
};

struct targets targets_of(const struct link_input *input);

/* False only if it is certain that a link for `arch`, such as "sm_90", can use none of them. */
bool targets_may_link(const struct targets *targets, struct span arch);

/* Whether one is for exactly that arch; whether one is for a GPU's own features. */
bool targets_include(const struct targets *targets, struct span arch);
bool targets_are_specific(const struct targets *targets);

/* Appends "sm_80, sm_90a and sm_90 (PTX)". */
void targets_append(struct buffer *out, const struct targets *targets);
