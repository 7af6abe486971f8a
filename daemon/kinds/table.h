#pragma once

#include "daemon/request/kind.h"

/* The kind of a canonical request, or NULL if it is malformed or only a later release knows it. */
const struct job_kind *job_kind_of(struct span request);
