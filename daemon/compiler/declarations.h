/*
 * Finds the functions that a source declares and that did not become kernels, so that a look-up can
 * say why. It reads the text and not the compiler's tree: it informs errors, and decides nothing.
 */
#pragma once

#include "daemon/compiler/symbols/symbols.h"

/* Appends an absentee_record for each, up to a bound. */
void declarations_scan(struct span text, struct span file, struct symbols *present,
                       struct buffer *non_kernels);
