/*
 * One precompiled header, and the job that makes it. It lives in a sealed memfd, for the one user
 * whose headers are in it. It works only in workers that have NVRTC's heap at the maker's address:
 * forks of the same fork server, or any that a client lends for the same NVRTC.
 *
 * NVRTC never checks a PCH. So it has a manifest like an entry's, which must hold for the client
 * before each use, and which that compile's own manifest then starts with.
 */
#pragma once

#include "daemon/scheduler/waiter.h"
#include "daemon/toolchain/compilation.h"
#include "daemon/verify/file_cache.h"

enum pch_state {
    PCH_IS_BEING_MADE,
    PCH_IS_READY,
    PCH_IS_USELESS, /* kept, so that it is not made again */
};

struct pch {
    struct list node;
    unsigned references;
    enum pch_state state;
    uid_t user;
    struct request *request;     /* that makes it */
    struct toolchain *toolchain; /* NULL for a lent request */
    struct key setting;
    uint64_t header_us;           /* what its headers took in a plain compile */
    uint64_t started_us, used_us; /* on the monotonic clock */
    unsigned uses, failed_uses;

    int fd;
    struct pch_message sizes;
    struct entry *outcome; /* has its manifest */
    struct pch_making *making;
};

struct pch_order {
    struct compilation_options options;
    uint64_t most_bytes;
    /* It needs no client: its files are those that an earlier compile recorded here. */
    struct span manifest;
    struct file_cache *files;
    struct waiter *lender; /* of the worker, for a lent request. Only pch_start_making uses it. */
    /* From the loop, once it is ready or useless. */
    void (*ended)(void *owner, struct pch *pch);
    void *owner;
};

struct pch *pch_start_making(const struct pch_order *order);
struct pch *pch_ref(struct pch *pch);
/* The last stops its making, without an event. Takes NULL. */
void pch_unref(struct pch *pch);

void pch_give_up(struct pch *pch);
uint64_t pch_bytes(const struct pch *pch);
/* The directives that it stands for. */
struct span pch_text(const struct pch *pch);
