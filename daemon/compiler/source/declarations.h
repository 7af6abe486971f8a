/*
 * Finds the "non-kernels": functions that a source declares but that did not become kernels, such
 * as templates. A look-up that fails can then say why. The scan reads text and not the compiler's
 * tree, which is good enough because it only words error messages.
 */
#pragma once

#include "daemon/compiler/symbols/symbols.h"

/* Appends a non_kernel_record for each, up to a limit. `present` has the module's real kernels. */
void declarations_scan(struct span text, struct span file, struct symbols *present,
                       struct buffer *non_kernels);
