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
