/*
 * Reads options in NVRTC's spelling. options_scan is the one pass in which the daemon learns what a
 * job's options imply. It also gets the options of raw requests, which are not translated, so it
 * must recognize every spelling that NVRTC accepts, however it is padded.
 */
#pragma once

#include "proto/worker.h"

struct option_facts {
    struct span arch;          /* empty if the options name none */
    struct buffer directories; /* a list of the folders in which the options have headers sought */
    bool embeds_workdir;       /* the output will contain the working directory */
    bool embeds_mtimes;        /* the output will contain the headers' mtimes */
    bool has_pre_include;
    bool has_option_against_pch;
};

/* Adds to `facts`, which starts zeroed and will point into `options`. Returns false, with a
 * sentence in `problem`, for an option that not even a raw request may have. */
bool options_scan(struct span options, struct option_facts *facts, struct buffer *problem);
void option_facts_free(struct option_facts *facts);

/* Whether the options of the finished job forbid a precompiled header (PCH). */
bool options_rule_out_pch(const struct option_facts *facts, const struct job_message *job);

/* Adds one option to a list: the spelling, with the value directly after it. */
void option_add(struct buffer *list, const char *spelling, struct span value);

/* Appends "remove the option OPTION: REASON", and returns false. */
bool option_refuse(struct span option, const char *reason, struct buffer *problem);

/* These two add an -I or a --std to a list, spelled as NVRTC needs it. */
void option_add_folder(struct buffer *list, struct span folder);
void option_add_dialect(struct buffer *list, struct span dialect);

/* Appends a line for the request's log: "VERB OPTION: REASON". */
void option_note(struct buffer *notes, const char *verb, struct span option, const char *reason);
