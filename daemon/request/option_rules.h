/*
 * The table of all compiler options that kcache knows by name, whether nvcc's or NVRTC's. An
 * option's rule has a shape, which says how the option takes its value, and an action, which says
 * what translate.c does with it. options.c uses the same rules to recognize options.
 */
#pragma once

#include "proto/worker.h"

/* NVRTC accepts this option in no other spelling. A folder follows the "=". */
#define BUNDLED_HEADERS_OPTION "--use-bundled-headers="

/* Comes after -arch, when the PTX is to be assembled for a later arch than it was made for. */
#define ASSEMBLER_ARCH_OPTION "-Xptxas=-arch="

/* Reasons to drop or refuse an option. */
#define FOR_THE_HOST "it concerns host code, and NVRTC compiles none"
#define ONE_ARCH "one compile has one arch; make a request for each"
#define WRITES_FILES "it writes a file, which a cached compile cannot do"

enum option_shape {
    SHAPE_FLAG,    /* no value */
    SHAPE_BOOLEAN, /* true or false; true if no value is given */
    SHAPE_VALUE,   /* a value after "=", after a space, or as the next word */
    SHAPE_JOINED,  /* like SHAPE_VALUE, or directly after the name, as in -DNAME */
    SHAPE_NUMBER,  /* optional digits: directly after the name, after "=", or as the next word */
    SHAPE_ANY,     /* an optional value, which is never the next word */
};

enum option_action {
    ACTION_KEEP, /* pass the rule's text and the value; a flag's text may list several options */
    ACTION_MACRO,
    ACTION_DIALECT,
    ACTION_REGISTERS,
    ACTION_STREAM, /* keep it only if it asks for the per-thread stream */
    ACTION_TILE,   /* keep it; the output is Tile IR, which always has debug information */
    ACTION_WERROR,
    ACTION_PATH, /* keep it, but remove the value's quotes and trailing slashes */
    ACTION_FOLDER,
    ACTION_SYSTEM_FOLDER,
    ACTION_PTXAS,
    ACTION_NVLINK,
    ACTION_HOST,         /* the value holds options for the host compiler */
    ACTION_MAYBE_HOST,   /* the option itself is for the host compiler */
    ACTION_FORWARD_HOST, /* all unknown options are for the host compiler */
    ACTION_ARCH,
    ACTION_CODE,
    ACTION_GENCODE,
    ACTION_RDC,
    ACTION_LTO,
    ACTION_LINK,
    ACTION_LIBRARY,
    ACTION_DROP,   /* ignore it, with a note in the log */
    ACTION_REFUSE, /* fail the request */
};

struct option_rule {
    const char *names; /* without their leading dashes, and with a space between them */
    enum option_shape shape;
    enum option_action action;
    const char *text; /* NVRTC's spelling up to the value, or the reason to drop or refuse */
};

static inline bool option_needs_value(const struct option_rule *rule) {
    return rule->shape == SHAPE_VALUE || rule->shape == SHAPE_JOINED;
}

/* Returns NULL for an unknown option. Otherwise sets `rest` to what follows the name. */
const struct option_rule *option_rule_for(struct span option, struct span *rest);

/* Returns the options, separated by spaces, that stand for -Werror=KIND; or NULL if none do. */
const char *option_for_warning_kind(struct span kind);
