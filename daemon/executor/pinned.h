/* A memfd that the client, the executor and the GPU all have mapped. */
#pragma once

#include "daemon/executor/problem.h"

struct pinned {
    char *start;
    size_t size;
    char *own_page; /* pinned with the rest, but out of the client's reach */
};

/* NULL, with a problem, on failure. */
struct pinned *pinned_new(int fd, size_t size, struct problem *problem);

/* Queues at work may go on using it. NULL is fine. */
void pinned_release(struct pinned *pinned);
