/* For the tests of the drop-in: programs that use NVRTC, run with it and without. */
#pragma once

#include "tests/support/daemon.h"

/* The daemon's own libnvrtc. Its folder is put on the library path, for the built-ins. */
const char *own_nvrtc(const struct daemon *daemon);

/* That of a CUDA 12 wheel in $KCACHE_TEST_PYTHON; the test is skipped without it. */
const char *other_nvrtc(void);

/* Likewise, that of the newest wheel. */
const char *newest_nvrtc(void);

/* A file of tests/, such as "dropin/nvrtc_user.c". */
const char *test_source(const char *name);

/* One list after the other. */
const char *const *joined(const char *const *first, const char *const *second);

/* tests/dropin/nvrtc_user.c, which opens that library. */
#define USER(library, ...) WORDS(built("tests/nvrtc-user"), library, __VA_ARGS__)

/* `kcache run --summary -- COMMAND`. */
struct process *start_under_dropin(const char *const *command);

struct summary {
    int compiles, hits, bypassed, warnings;
};

/* Waits for it, and requires success. */
struct summary summary_of(struct process *process);

/* Runs the command under the drop-in, and requires that it prints `expected`. */
struct summary run_expecting(const char *const *command, const char *expected);
const char *plain_output(const char *const *command);
/* Both of those. */
struct summary run_both_ways(const char *const *command);

#define assert_summary(found, ...)                                                                 \
    assert_string_equal(summary_text(found), summary_text((struct summary){__VA_ARGS__}))
const char *summary_text(struct summary summary);
