/*
 * What kernels print. The driver writes the text of the whole context to stdout and stderr, without
 * saying whose it is, so the text goes to every session that has a printing launch under way.
 */
#pragma once

#include "daemon/executor/session.h"

/* Redirects stdout and stderr to a file in memory. */
bool output_start(struct problem *problem);

/* Moves what the driver has written so far into the sessions' mailboxes. */
void output_deliver(void);

/* The two steps of output_deliver, for a caller that holds the sessions' lock. */
void output_collect(struct buffer *text);
void output_give(struct session *session, struct span text);
