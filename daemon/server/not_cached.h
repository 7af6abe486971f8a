/* Why program runs were not cached, for `kcache status`. Each user has a short list of reasons. */
#pragma once

#include <sys/types.h>

#include "daemon/server/json.h"
#include "proto/lease.h"
#include "util/list.h"

/* `reasons` is a list that this file owns, with the most recent reason first. */
void not_cached_record(struct list *reasons, uid_t user, const struct not_cached_message *message);
void not_cached_clear(struct list *reasons);

/* Returns an array of the user's reasons, or with `is_privileged` of every user's. */
cJSON *not_cached_describe(const struct list *reasons, uid_t user, bool is_privileged);
