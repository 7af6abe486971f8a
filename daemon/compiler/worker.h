/* A worker is a child of the fork server that does one job inside the sandbox, and then exits. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The drop-in's fork server writes this, in memory that it shares with its workers. */
struct self_test_result {
    atomic_bool is_known;
    char problem[1024]; /* empty if the test has passed */
};

/* Takes a job from the daemon at `socket`. `dropin_test` is NULL for the daemon's own workers. A
 * worker of the drop-in holds back its result until that self-test has passed. */
_Noreturn void worker_run(int socket, uint64_t memory_limit,
                          const struct self_test_result *dropin_test);
