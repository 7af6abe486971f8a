/*
 * What kernels print. The driver writes the text of a whole context to standard output and error,
 * with no word of whose it is. So it goes to every client that has a printing launch under way.
 */
#pragma once

#include "daemon/executor/session.h"

/* Takes over standard output and error. */
bool output_start(struct problem *problem);

/* Hands on what the driver has written so far. */
void output_deliver(void);

/* The same in two steps, under the registry's lock. */
void output_collect(struct buffer *text);
void output_give(struct session *session, struct span text);
