/* nvcc's --options-file. The library reads it, as the daemon opens no file of a client's. */
#pragma once

#include "client/lib/base/error.h"
#include "proto/wire.h"

/* Adds the options to a list, with those of each file that they name in that option's place. */
kcache_error *options_expand(const char *const *options, size_t count, struct buffer *list);
