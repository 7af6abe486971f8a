#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The life of a forked child: enters the sandbox, does one job for `socket`'s peer, and exits. */
_Noreturn void worker_run(int socket, uint64_t memory_limit, bool is_lent);

struct self_test_verdict {
    atomic_bool is_known;
    char problem[1024]; /* empty if the test has passed */
};

/* For a fork server that has yet to run its self-test. Workers that it forks from now on give no
 * result until it has filled this in. NULL without memory. */
struct self_test_verdict *worker_expect_verdict(void);
