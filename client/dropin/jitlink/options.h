#pragma once

#include "util/span.h"

/* True for the options of nvJitLinkCreate that are known to do nothing but shape the output. */
bool option_is_cacheable(struct span option);
