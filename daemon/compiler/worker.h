#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The life of a forked child: enters the sandbox, does one job for `socket`'s peer, and exits. */
_Noreturn void worker_run(int socket, uint64_t memory_limit, bool is_lent);
