/* The compile benchmark's table: each row is kcache's time beside a peer's, from the same run. */
#pragma once

#include "tests/bench/measure.h"

enum aim {
    NO_AIM,
    AT_MOST_TIMES,  /* kcache's time over the peer's */
    TIMES_FASTER,   /* the peer's over kcache's */
    WITHIN_US,      /* kcache's alone */
    PERCENT_OF_RATE /* the times are for one request */
};

struct result {
    const char *name, *peer;
    double own_us, peer_us;
    enum aim aim;
    double target;
};

/* Prints it at once. */
void results_add(struct result result);
void results_skip(const char *what, const char *reason);

/* Draws all that were added, as SVG. */
void results_draw(const char *path, const char *caption);
