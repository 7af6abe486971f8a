/*
 * Fits the stand-in headers to a source, one name at a time, after a compile has failed. A source
 * that lacks a name which nvcc declares with no include is given that name. A source that defines a
 * name which a stand-in also has keeps its own. Both are done with options, so the options of the
 * result still reproduce it, and a source that needs neither pays nothing.
 */
#pragma once

#include "daemon/compiler/job_output.h"
#include "proto/worker.h"

/* Adds to the list `options` what the log's errors call for. False if they call for nothing new. */
bool stand_in_names_fit(struct buffer *options, struct span source, struct span log);

/* After "using namespace std", a function of std wins over the source's own, with no error,
 * wherever the arguments fit it better. Adds options that take such functions out of std. False if
 * the client's texts seem to declare none. */
bool stand_in_names_withdraw_rivals(struct buffer *options, const struct job_message *job);

/* Says in the product's log which names the options supplied or left out. */
void stand_in_names_remark(struct span options, struct product *product);

/* The first of a list of undefined symbols that the options declared, or empty. Of all that they
 * can declare, only the functions of the host have no definition. */
struct span stand_in_names_find_host_call(struct span options, struct span symbols);
