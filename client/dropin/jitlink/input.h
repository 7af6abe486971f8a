/* What can be told of a link's input without nvJitLink. */
#pragma once

#include "util/span.h"

/* When nvJitLink has real work to do for an input, as opposed to copying it. */
enum input_work { WORK_NONE, WORK_AT_COMPLETE, WORK_AT_ADD };

/* `type` is an nvJitLinkInputType, and `arch` is the link's, such as "sm_90". */
enum input_work input_work_of(int type, struct span bytes, const char *arch);

/* False unless these bytes are all that nvJitLink will read. It believes the sizes in an input's
 * headers over the size that it is given, and reads the files that an index or thin archive names.
 */
bool input_is_self_contained(int type, struct span bytes);
