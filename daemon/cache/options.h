/* What the cache must know of the options that NVRTC will get. */
#pragma once

#include "proto/wire.h"

struct option_facts {
    struct span arch;          /* empty if none is given */
    struct buffer directories; /* list: those in which the request has headers sought */
    bool embeds_workdir;
    bool embeds_mtimes;
};

/* False, with a sentence in `problem`, for an option that not even a raw request may have. */
bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem);
void option_facts_free(struct option_facts *facts);

/* Appends the sentence, and returns false. */
bool option_refuse(struct span option, const char *reason, struct buffer *problem);
