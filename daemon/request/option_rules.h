/* Every option that kcache knows by name, and what it does with it. */
#pragma once

#include "proto/worker.h"
#include "util/span.h"

/* The one spelling that NVRTC takes. The folder follows. */
#define BUNDLED_HEADERS_OPTION "--use-bundled-headers="

/* Follows -arch, where the PTX is to be assembled for a later arch than its own. */
#define ASSEMBLER_ARCH_OPTION "-Xptxas=-arch="

#define FOR_THE_HOST "it concerns host code, and NVRTC compiles none"
#define ONE_ARCH "one compile has one arch; make a request for each"
#define WRITES_FILES "it writes a file, which a cached compile cannot do"

enum option_shape {
    SHAPE_FLAG,
    SHAPE_BOOLEAN, /* true unless it says otherwise */
    SHAPE_VALUE,   /* after "=", after a space, or as the next word */
    SHAPE_JOINED,  /* the same, or straight after the name */
    SHAPE_NUMBER,  /* digits, if any: straight after the name, after "=", or as the next word */
    SHAPE_ANY,     /* a value only if attached */
};

enum option_action {
    ACTION_KEEP,
    ACTION_EXPAND, /* the text is several options, with a space between them */
    ACTION_MACRO,
    ACTION_DIALECT,
    ACTION_REGISTERS,
    ACTION_STREAM, /* kept only for the per-thread stream */
    ACTION_TILE,   /* kept; Tile IR always has debug information */
    ACTION_WERROR, /* alone it means all warnings */
    ACTION_PATH,   /* kept, without quotes */
    ACTION_FOLDER,
    ACTION_SYSTEM_FOLDER,
    ACTION_PTXAS,
    ACTION_NVLINK,
    ACTION_HOST,         /* its value is options for the host compiler */
    ACTION_MAYBE_HOST,   /* it is itself one */
    ACTION_FORWARD_HOST, /* unknown options are */
    ACTION_ARCH,
    ACTION_CODE,
    ACTION_GENCODE,
    ACTION_RDC,
    ACTION_LTO,
    ACTION_LINK,
    ACTION_LIBRARY,
    ACTION_DROP,
    ACTION_REFUSE,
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

/* NULL for an unknown option. Otherwise `rest` is what follows the name. */
const struct option_rule *option_rule_for(struct span option, struct span *rest);

/* The options, with a space between them, that make errors of one of -Werror's kinds. Or NULL. */
const char *option_for_warning_kind(struct span kind);
