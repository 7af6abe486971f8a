/*
 * --use-bundled-headers=DIR makes NVRTC install its own headers in DIR, unless it has done so
 * before, and search there. A worker cannot write files, and DIR is often random.
 *
 * So the host's own NVRTC installs the headers, and the request searches DIR with plain -I options,
 * which makes a temporary DIR a root (rooted_paths.h). The exception is the empty folder that
 * libmathdx throws away: the request names a fixed folder instead, in which a worker serves the
 * headers from memory.
 */
#pragma once

#include "client/dropin/nvrtc/program.h"

struct bundled_headers {
    string_vector options; /* the program's options, as the daemon is to get them */
    struct buffer folder, first_include, second_include;
    bool is_replaced; /* the request names the fixed folder in place of `folder` */
};

/* Fills in a zeroed `bundled`, even without the option. False if the real library must compile. */
bool bundled_headers_arrange(struct bundled_headers *bundled, const struct program *program);

/* Puts the program's own folder in place of the fixed folder in a log. */
void bundled_headers_restore(const struct bundled_headers *bundled, struct buffer *log);

void bundled_headers_free(struct bundled_headers *bundled);
