/*
 * The client's side of launching through the daemon. A kcache_gpu is served by an executor: a
 * process with a CUDA context, which the daemon provides. The client sends the executor rare
 * requests on a socket (proto/launch.h), and commands through each queue's ring (proto/ring.h).
 *
 * An executor can end at any time, so the kcache_gpu keeps all that the next one needs: descriptors
 * for its GPU and host memory, its modules, and its unfinished commands. To attach is to get an
 * executor and restore those there. A loss is an end that destroyed work or modules' variables.
 *
 * All of this runs in the program's own threads. `lock` covers a kcache_gpu
 * and all that it owns, and a public function holds it from gpu_call_begin to gpu_call_end. Only
 * functions marked "may unlock", and their callers, release it meanwhile. After such a call
 * anything may have changed, and if the call was interrupted, the gpu may still be unlocked.
 *
 * Internal functions return NULL for success, or a kcache_error that the caller then owns.
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>

#include "client/lib/base/deadline.h"
#include "client/lib/base/interrupt.h"
#include "client/lib/client.h"
#include "client/lib/module.h"
#include "proto/launch.h"
#include "proto/limits.h"
#include "proto/ring.h"
#include "util/map.h"
#include "util/ranges.h"
#include "util/vector.h"

/* A piece of GPU memory from the executor, from which heap.c cuts buffers. */
struct slab {
    uint64_t address, size;
    int fd; /* keeps the memory alive between executors */
    size_t buffers;
    uint64_t local_address; /* where kcache_map has put it in the caller's own context, or 0 */
};

/* Memory of this process that the executor has pinned, so that copies need no staging. */
struct host_buffer {
    void *start;
    size_t size;
    uint32_t slot;
    int fd;
};

/* A module that this kcache_gpu has used. Commands name it by its slot. */
struct gpu_module {
    kcache_module *module;
    uint32_t slot;
    bool is_in_executor, is_shared; /* whether it is loaded there, and shared with other clients */
    bool is_mutable, uses_heap;
    bool has_state; /* its variables may differ from their initial values */
    uint64_t last_use;
    struct map names;              /* caches the index of each kernel name, as it was spelled */
    struct bounds_record bounds[]; /* one for each kernel */
};

enum { STAGING_SEGMENTS = 4, SEGMENT_BYTES = STAGING_BYTES / STAGING_SEGMENTS };

struct kcache_queue {
    kcache_gpu *gpu;
    uint32_t slot;
    /* Each executor's memory is mapped at this same address, so waiters use it without the lock. */
    struct queue_memory *memory;
    uint64_t submitted, known_finished; /* positions; lost commands count as finished */
    atomic_uint waiters;   /* atomic, as an interrupted waiter leaves without the lock */
    atomic_bool is_closed; /* a closed queue is freed only when it has no work and no waiters */
    bool has_lost_work, is_timing;

    pthread_mutex_t staging_lock; /* taken before the gpu's lock; covers the members below */
    size_t segment, segment_used;
    uint64_t segment_busy_until[STAGING_SEGMENTS]; /* positions in the ring */
};

struct kcache_gpu {
    pthread_mutex_t lock;
    unsigned fork_count;
    bool is_exclusive;
    kcache_client *client;            /* a private copy of the settings for reaching the daemon */
    struct daemon_connection *daemon; /* the daemon charges our memory to this connection */

    struct mailbox *mailbox; /* NULL while there is no executor */
    struct channel executor;
    uint32_t last_request;
    uint64_t executor_id, slab_unit;

    unsigned losses;
    bool is_loss_unreported;
    kcache_error *loss;   /* describes the latest loss */
    struct buffer output; /* text from the mailbox that the program has not taken yet */

    struct ranges slabs, buffers, gaps; /* the `owner` of each range is a struct slab */
    uint64_t slab_bytes;
    struct ranges hosts; /* the `owner` of each range is a struct host_buffer */

    struct gpu_module *modules[LIMIT_LOADED_MODULES], *latest_module;
    size_t module_slots_used;
    uint64_t module_clock; /* counts uses, for `last_use` */
    bool has_heap;         /* kernels may hold memory from device malloc */

    kcache_queue *queues[LIMIT_QUEUES];
};

/* One call of a public function, from its start to its return. See call.h. */
struct gpu_call {
    kcache_gpu *gpu;
    kcache_queue *queue; /* or NULL */
    enum gpu_call_kind {
        CALL_PLAIN,
        CALL_TRANSFER, /* also holds the queue's staging_lock */
        CALL_QUIET,    /* needs no executor, and leaves a loss for the next call to report */
    } kind;
    bool is_locked, has_staging_lock;
    uint32_t timeout_ms;
    uint64_t deadline;
    unsigned losses;          /* the gpu's count when the call began */
    uint64_t migrate_at_us;   /* when the call may move to another executor, or 0 */
    VECTOR(uint64_t) avoided; /* ids of executors that could not serve the call */
};

#define for_each_queue(queue, gpu)                                                                 \
    for (size_t slot = 0; slot < LIMIT_QUEUES; slot++)                                             \
        for (kcache_queue * (queue) = (gpu)->queues[slot]; (queue); (queue) = NULL)

#define for_each_loaded(loaded, gpu)                                                               \
    for (size_t slot = 0; slot < (gpu)->module_slots_used; slot++)                                 \
        for (struct gpu_module * (loaded) = (gpu)->modules[slot]; (loaded); (loaded) = NULL)

/* Reads how far the executor has come, ignoring an impossible position. */
static inline uint64_t queue_finished(kcache_queue *queue) {
    uint64_t finished = queue->memory->finished;
    if (finished > queue->known_finished && finished <= queue->submitted)
        queue->known_finished = finished;
    return queue->known_finished;
}

static inline bool queue_has_work(kcache_queue *queue) {
    return queue_finished(queue) < queue->submitted;
}

/* The mutex refuses a thread that holds it, as an interrupt check may call the library again. */
void gpu_mutex_init(pthread_mutex_t *mutex);

bool gpu_has_work(const kcache_gpu *gpu);

/* True if the executor holds variables or a device heap that another executor would not have. */
bool gpu_has_state(const kcache_gpu *gpu);

/* An iterator over the launches of all queues that may be unfinished. Set only `gpu` at first. */
struct unfinished {
    const kcache_gpu *gpu;
    size_t slot;
    uint64_t position;
    struct launch_command launch; /* the current launch */
    struct gpu_module *module;    /* its module, or NULL if the slot is empty */
};
bool unfinished_next(struct unfinished *rest);

/* Appends the mailbox's text from position `from` on, and returns the position after that text. */
uint64_t mailbox_read_output(const struct mailbox *mailbox, uint64_t from, struct buffer *out);
/* Moves the mailbox's unread text to `gpu->output`. */
void gpu_fetch_output(kcache_gpu *gpu);

/* Internal codes: another executor could serve the request, and the peer has closed its socket. */
#define ERROR_ELSEWHERE ((kcache_code)FAILURE_ELSEWHERE)
#define ERROR_HUNG_UP ((kcache_code)(FAILURE_ELSEWHERE + 1))

/* If `*error` has that code, frees it, sets it to NULL and returns true. */
bool error_take_if(kcache_error **error, kcache_code code);
kcache_error *gpu_call_timed_out(const struct gpu_call *call, const char *what);
