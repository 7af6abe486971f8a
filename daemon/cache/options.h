/* What the cache must know of a request's NVRTC options. NVRTC itself judges the rest. */
#pragma once

#include "proto/wire.h"

struct option_facts {
    struct span arch;          /* empty if none is given */
    struct buffer directories; /* list: those in which the request has headers sought */
    bool embeds_workdir;
    bool embeds_mtimes;
};

/* False, with a sentence in `problem`, for an option that cannot be served. */
bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem);
void option_facts_free(struct option_facts *facts);
