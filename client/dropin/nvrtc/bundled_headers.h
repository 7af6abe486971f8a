/*
 * --use-bundled-headers=DIR makes NVRTC install its own headers in DIR, unless it has done so
 * before, and search there. A worker cannot write, and DIR is often random.
 *
 * So the program's own library installs the headers, and the request searches DIR with plain -I
 * options, which makes a temporary DIR a root. Only for the empty folder that libmathdx throws
 * away, the request names a fixed one instead, in which a worker serves the headers from memory.
 */
#pragma once

#include "client/dropin/nvrtc/program.h"

struct bundled_headers {
    struct buffer options; /* of char *: the program's, as the daemon is to get them */
    struct buffer folder, first_include, second_include;
    bool is_replaced; /* by the fixed folder */
};

/* Fills in a zeroed `bundled`, also for a program without the option. False if the real library
 * must compile. */
bool bundled_headers_arrange(struct bundled_headers *bundled, const struct program *program);

/* Puts the program's own folder back in a log. */
void bundled_headers_restore(const struct bundled_headers *bundled, struct buffer *log);

void bundled_headers_free(struct bundled_headers *bundled);
