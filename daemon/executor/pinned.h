/* Pinned host memory: a memfd that the client, the executor and the GPU all have mapped. */
#pragma once

#include "daemon/executor/problem.h"

struct pinned {
    char *start;
    size_t size;
    char *own_page; /* one more pinned page, which the client cannot reach */
};

/* Maps and pins `fd`, which remains the caller's. */
struct pinned *pinned_new(int fd, size_t size, struct problem *problem);

/* Frees the memory later, behind the gate, so busy queues may go on using it. Accepts NULL. */
void pinned_release(struct pinned *pinned);
