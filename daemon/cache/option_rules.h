/* Every option that kcache knows by name, and what it does with it. */
#pragma once

#include "proto/compiler.h"
#include "proto/span.h"

/* The one spelling that NVRTC takes. The folder follows. */
#define BUNDLED_HEADERS_OPTION "--use-bundled-headers="

#define FOR_THE_HOST "it concerns host code, and NVRTC compiles none"
#define WRITES_FILES "it writes a file, which a cached compile cannot do"

enum option_shape {
    SHAPE_FLAG,
    SHAPE_BOOLEAN, /* true unless it says otherwise */
    SHAPE_VALUE,   /* after "=", after a space, or as the next word */
    SHAPE_JOINED,  /* the same, or straight after the name */
    SHAPE_ANY,     /* a value only if attached */
};

enum option_action {
    ACTION_KEEP,
    ACTION_TILE,   /* kept; Tile IR always has debug information */
    ACTION_WERROR, /* kept; alone it means all warnings */
    ACTION_PATH,   /* kept, without quotes */
    ACTION_SYSTEM_PATH,
    ACTION_PTXAS,
    ACTION_ARCH,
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

/* NULL for an unknown option. Otherwise `rest` is what follows the name. */
const struct option_rule *option_rule_for(struct span option, struct span *rest);
