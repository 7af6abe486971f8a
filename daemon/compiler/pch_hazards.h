/* Faults of particular NVRTC releases, which would make a precompiled header give wrong code. */
#pragma once

#include "proto/worker.h"

/* After a compile that made a PCH: whether that PCH must be thrown away. */
bool pch_has_hazard(const struct job_message *job, int major, int minor);
