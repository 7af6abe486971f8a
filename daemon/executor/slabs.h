/*
 * GPU memory, in pieces that a descriptor keeps alive. The client holds those descriptors, and
 * every executor reserves the same addresses, so a slab can be put back where it was. Each executor
 * places new slabs upward from a random point, which keeps them from those that may yet come back.
 * A slab serves one client only, and is zeroed first. Safe from any thread.
 */
#pragma once

#include "daemon/executor/problem.h"

bool slabs_start(struct problem *problem);

/* Sizes and addresses are multiples of this. */
uint64_t slab_unit(void);

/* Gives a descriptor that is the caller's to close. */
bool slab_create(uint64_t size, uint64_t *address, int *fd, struct problem *problem);

/* FAILURE_ELSEWHERE if the address is taken. */
bool slab_import(int fd, uint64_t address, uint64_t size, struct problem *problem);

void slab_free(uint64_t address, uint64_t size);

/* Makes a smallest slab ahead of need. */
void slabs_restock(void);
