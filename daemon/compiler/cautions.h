/* Notes on a compile that succeeded, where the result may not be what its author expects. */
#pragma once

#include "daemon/compiler/product.h"
#include "proto/compiler.h"

void cautions_add(const struct job_message *job, struct product *product);
