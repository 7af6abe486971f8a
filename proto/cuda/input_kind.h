/* Tells from its contents what kind of file a linker has been given. */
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
