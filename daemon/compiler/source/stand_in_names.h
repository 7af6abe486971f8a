/*
 * The stand-in headers, which stand_ins/meson.build generates, replace the standard headers that
 * NVRTC lacks. This file fits them to a source after a compile, one name at a time. A source that
 * uses a name which nvcc declares with no #include is given that name (__KCACHE_NEEDS_name). A
 * source that defines a name which a stand-in also has keeps its own (__KCACHE_OWN_name). The
 * macros are -D options, so a result's options still reproduce it, and other sources pay nothing.
 */
#pragma once

#include "daemon/compiler/job/job_output.h"

/* Adds the options that the log's errors call for. Returns false if no option is new. */
bool stand_in_names_fit(struct buffer *options, struct span source, struct span log);

/* After "using namespace std", a function of std silently wins over its rival in the source
 * wherever the arguments fit better. This adds options that take such functions out of std
 * (__KCACHE_RIVAL_name), and returns false if the client's texts seem to declare no rival. */
bool stand_in_names_withdraw_rivals(struct buffer *options, const struct job_message *job);

/* Notes in the job's log which names the options supplied or left out. */
void stand_in_names_log(struct span options, struct job_output *output);

/* Returns the first of the undefined `symbols` that the options declared, or an empty span. Of all
 * that the options can declare, only host functions have no definition. */
struct span stand_in_names_find_host_call(struct span options, struct span symbols);
