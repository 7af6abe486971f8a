/*
 * A slab is a piece of GPU memory that a descriptor keeps alive. It is zeroed, serves one client,
 * and is cut into buffers by that client. The client keeps the descriptor, and every executor
 * reserves the same range of addresses, so a later executor can import the slab at its old address.
 * Each executor places new slabs upward from a random point, which makes a collision with an
 * imported slab unlikely. Any thread may call these functions.
 */
#pragma once

#include "daemon/executor/problem.h"

bool slabs_start(struct problem *problem);

/* The sizes and addresses of slabs are multiples of this. */
uint64_t slab_unit(void);

/* The caller must close `*fd`. */
bool slab_create(uint64_t size, uint64_t *address, int *fd, struct problem *problem);

/* Fails with FAILURE_ELSEWHERE if another slab has the address. */
bool slab_import(int fd, uint64_t address, uint64_t size, struct problem *problem);
void slab_free(uint64_t address, uint64_t size);

/* Makes a spare slab of one unit, unless there is one. */
void slabs_restock(void);
