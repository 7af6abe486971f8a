/* A target is an arch for which a link input has code, together with the form of that code. */
#pragma once

#include "daemon/compiler/link/jitlink.h"

struct target {
    enum input_kind form; /* INPUT_CUBIN, INPUT_PTX or INPUT_LTOIR */
    unsigned number;      /* 90 */
    char suffix;          /* 'a' for features specific to one arch, 'f' for a family's, or 0 */
};

/* A fatbin or an object file may have several targets. An unknown format gives an empty list. */
enum { MOST_TARGETS = 64 };
struct link_targets {
    struct target items[MOST_TARGETS];
    size_t count;
};

struct link_targets link_targets_of(const struct link_input *input);

/* Returns false only if a link for `arch`, such as "sm_90", can certainly use no target. */
bool link_targets_may_link(const struct link_targets *targets, struct span arch);

/* These tell whether any target is exactly `arch`, and whether any has the suffix 'a'. */
bool link_targets_include(const struct link_targets *targets, struct span arch);
bool link_targets_are_specific(const struct link_targets *targets);

/* Appends "sm_80, sm_90a and sm_90 (PTX)". */
void link_targets_append(struct buffer *out, const struct link_targets *targets);
