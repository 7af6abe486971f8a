/* Most of a hit's time goes into a stat of each of some thousand files, so threads share them. */
#pragma once

#include "client/runs/launcher/observer.h"

/* The `get_stamps` of a run_observer. No thread is left when it returns. */
void get_stamps_on_threads(struct observer *observer, struct span paths, struct buffer *stamps);
