#pragma once

#include "proto/wire.h"

/* Adds those of "sm_80,90" or "8.0;9.0" that the list lacks, as sm_80 and sm_90. */
void archs_add(struct buffer *list, const char *text);
