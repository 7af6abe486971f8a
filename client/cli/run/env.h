/* The environment variables that load the drop-in into a program. kcache env prints them. */
#pragma once

#include "client/cli/shared/options.h"

/* For kcache run: adds each "NAME=VALUE" to a wire list. Returns KEEP_GOING, or the exit status. */
int dropin_list_variables(bool turns_off_framework_caches, struct buffer *variables);
