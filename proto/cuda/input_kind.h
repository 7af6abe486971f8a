/* What a file given to the linker is, told by its contents. */
#pragma once

#include "util/span.h"

enum input_kind {
    INPUT_SOURCE, /* anything that is none of the others */
    INPUT_CUBIN,
    INPUT_PTX,
    INPUT_LTOIR,
    INPUT_FATBIN,
    INPUT_OBJECT, /* a host object, with device code inside */
    INPUT_ARCHIVE,
};

enum input_kind input_kind_of(struct span bytes);
