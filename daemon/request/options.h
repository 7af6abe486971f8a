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

/* These add one option to a list, in the one spelling that the cache compares. */
void option_add(struct buffer *list, const char *spelling, struct span value);
void option_add_folder(struct buffer *list, struct span folder);
void option_add_dialect(struct buffer *list, struct span dialect);

/* Appends a line for the log: "DEED OPTION: REASON". */
void option_note(struct buffer *notes, const char *deed, struct span option, struct span reason);

/* Appends the sentence, and returns false. */
bool option_refuse(struct span option, const char *reason, struct buffer *problem);
