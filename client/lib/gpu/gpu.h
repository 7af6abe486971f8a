/*
 * A kcache_gpu keeps, on this side, all that an executor needs to serve it: the descriptors of its
 * GPU and host memory, its modules, and the unfinished commands of its queues. So an executor can
 * go at any time, and attach.c puts it all in the next one.
 *
 * One lock covers a gpu and its queues. It is let go only by the functions that say "waits".
 */
#pragma once

#include <pthread.h>

#include "client/lib/base/deadline.h"
#include "client/lib/client.h"
#include "proto/launch.h"
#include "proto/limits.h"
#include "proto/ring.h"
#include "util/ranges.h"

struct kcache_gpu {
    pthread_mutex_t lock;
    unsigned fork_count;
    bool is_exclusive;
    kcache_client *client; /* its own, to dial with */

    struct connection *daemon; /* to which its memory is charged */

    struct mailbox *mailbox; /* NULL while it has no executor */
    struct channel executor;
    uint32_t last_request;
    uint64_t executor_id;
    uint64_t slab_unit;

    unsigned losses;
    bool is_loss_unreported;
    kcache_error *loss; /* the latest */

    struct buffer output; /* from the mailbox, and not yet taken */

    struct ranges slabs, buffers, gaps; /* each is owned by a struct slab */
    uint64_t slab_bytes;
    struct ranges hosts; /* each is owned by a struct host */

    struct loaded *modules[LIMIT_LOADED_MODULES];
    size_t module_slots_used;
    struct loaded *latest_module;
    uint64_t module_clock;
    bool has_heap; /* its kernels may have taken memory with malloc */

    kcache_queue *queues[LIMIT_QUEUES];
};

/* One call of the library's, from its start to its return. */
struct call {
    kcache_gpu *gpu;
    kcache_queue *queue; /* or NULL */
    enum call_kind {
        CALL_PLAIN,
        CALL_TRANSFER, /* has the queue's staging memory to itself */
        CALL_QUIET,    /* needs no executor, and leaves a loss for the next call to report */
    } kind;
    bool is_locked;
    uint32_t timeout_ms;
    uint64_t deadline;
    unsigned losses;       /* the gpu's, when it began */
    uint64_t move_at_us;   /* crowding.c's */
    struct buffer avoided; /* ids of executors that will not do */
};

/* Every call_begin needs a call_end, which raises the error. */
kcache_error *call_begin(struct call *call, kcache_gpu *gpu, enum call_kind kind);
kcache_error *call_begin_on(struct call *call, kcache_queue *queue, enum call_kind kind);
/* With 0, the client's time-out holds. */
kcache_error *call_begin_within(struct call *call, kcache_queue *queue, uint32_t timeout_ms);
kcache_code call_end(struct call *call, kcache_error *error);

/* With `probes`, also notices an executor that died without a word, for a system call. */
kcache_error *call_report_loss(struct call *call, bool probes);
/* The same, and then sees to it that there is an executor. A wait can end without one. */
kcache_error *call_check(struct call *call, bool probes);

kcache_error *call_timed_out(const struct call *call, const char *what);

/* Codes that never leave the library. */
#define ERROR_ELSEWHERE ((kcache_code)FAILURE_ELSEWHERE)
#define ERROR_HUNG_UP ((kcache_code)(FAILURE_ELSEWHERE + 1))

/* True, and the error is freed, if it has that code. */
bool error_take_if(kcache_error **error, kcache_code code);
